COPY (
  SELECT id3, sum(v1) AS v1, avg(v3) AS v3
  FROM read_csv($input, auto_detect = false, header = true, columns = {
    id1: 'VARCHAR', id2: 'VARCHAR', id3: 'VARCHAR', id4: 'INTEGER', id5: 'INTEGER', id6: 'INTEGER',
    v1: 'INTEGER', v2: 'INTEGER', v3: 'DOUBLE'
  })
  GROUP BY id3
) TO $output (FORMAT csv)
