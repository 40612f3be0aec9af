COPY (
  SELECT name, sum(amount) FROM read_parquet($input) GROUP BY name ORDER BY name
) TO $output (FORMAT csv, DELIMITER '\t', HEADER false)
