COPY (
  SELECT id2, id4, pow(corr(v1, v2), 2) AS r2
  FROM read_csv($input, auto_detect = false, header = true, columns = {
    id1: 'VARCHAR', id2: 'VARCHAR', id3: 'VARCHAR', id4: 'INTEGER', id5: 'INTEGER', id6: 'INTEGER',
    v1: 'INTEGER', v2: 'INTEGER', v3: 'DOUBLE'
  })
  GROUP BY id2, id4
) TO $output (FORMAT csv)
