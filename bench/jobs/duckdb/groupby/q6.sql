COPY (
  SELECT id4, id5, quantile_cont(v3, 0.5) AS median, stddev(v3) AS stddev
  FROM read_csv($input, auto_detect = false, header = true, columns = {
    id1: 'VARCHAR', id2: 'VARCHAR', id3: 'VARCHAR', id4: 'INTEGER', id5: 'INTEGER', id6: 'INTEGER',
    v1: 'INTEGER', v2: 'INTEGER', v3: 'DOUBLE'
  })
  GROUP BY id4, id5
) TO $output (FORMAT csv)
