COPY (
  SELECT orders.id, name, city, item, cents
  FROM read_csv($input, auto_detect = false, header = false, columns = {
    id: 'INTEGER', customer: 'INTEGER', item: 'VARCHAR', cents: 'INTEGER'
  }) AS orders
  JOIN read_csv(parse_dirpath($input) || '/customers.csv', auto_detect = false, header = false, columns = {
    id: 'INTEGER', name: 'VARCHAR', city: 'VARCHAR'
  }) AS customers ON customers.id = orders.customer
) TO $output (FORMAT csv, DELIMITER '\t', HEADER false)
