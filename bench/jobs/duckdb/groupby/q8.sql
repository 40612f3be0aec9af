COPY (
  SELECT id6, unnest(max(v3, 2)) AS v3
  FROM read_csv($input, auto_detect = false, header = true, columns = {
    id1: 'VARCHAR', id2: 'VARCHAR', id3: 'VARCHAR', id4: 'INTEGER', id5: 'INTEGER', id6: 'INTEGER',
    v1: 'INTEGER', v2: 'INTEGER', v3: 'DOUBLE'
  })
  GROUP BY id6
) TO $output (FORMAT csv)
