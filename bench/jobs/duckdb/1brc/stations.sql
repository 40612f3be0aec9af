COPY (
  SELECT station, min(temperature) AS min, avg(temperature) AS mean, max(temperature) AS max
  FROM read_csv($input, auto_detect = false, header = false, delim = ';', quote = '', columns = {
    station: 'VARCHAR', temperature: 'DOUBLE'
  })
  GROUP BY station
  ORDER BY station
) TO $output (FORMAT csv)
