COPY (
  SELECT name, count(*) AS count, sum(amount) AS amount_sum
  FROM read_json($input, format = 'newline_delimited', columns = { name: 'VARCHAR', amount: 'INTEGER' })
  GROUP BY name
) TO $output (FORMAT csv)
