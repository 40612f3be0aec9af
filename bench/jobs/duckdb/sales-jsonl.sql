COPY (
  SELECT name, sum(amount)
  FROM read_json($input, format = 'newline_delimited', columns = { name: 'VARCHAR', amount: 'INTEGER' })
  GROUP BY name
  ORDER BY name
) TO $output (FORMAT csv, DELIMITER '\t', HEADER false)
