COPY (
  SELECT name, sum(amount)
  FROM read_csv($input || '/*.csv', header = true, auto_detect = false, columns = {
    id: 'INTEGER', name: 'VARCHAR', city: 'VARCHAR', amount: 'INTEGER'
  })
  GROUP BY name
  ORDER BY name
) TO $output (FORMAT csv, DELIMITER '\t', HEADER false)
