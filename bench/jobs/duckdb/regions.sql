COPY (
  SELECT name, sum(amount)
  FROM read_csv($input, auto_detect = false, header = false, delim = ' ', columns = {
    phone: 'VARCHAR', region: 'VARCHAR', name: 'VARCHAR', amount: 'INTEGER'
  })
  GROUP BY name
  ORDER BY name
) TO $output (FORMAT csv, DELIMITER '\t', HEADER false)
