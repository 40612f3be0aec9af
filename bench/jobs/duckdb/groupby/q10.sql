COPY (
  SELECT id1, id2, id3, id4, id5, id6, sum(v3) AS v3, count(*) AS count
  FROM read_csv($input, auto_detect = false, header = true, columns = {
    id1: 'VARCHAR', id2: 'VARCHAR', id3: 'VARCHAR', id4: 'INTEGER', id5: 'INTEGER', id6: 'INTEGER',
    v1: 'INTEGER', v2: 'INTEGER', v3: 'DOUBLE'
  })
  GROUP BY id1, id2, id3, id4, id5, id6
) TO $output (FORMAT csv)
