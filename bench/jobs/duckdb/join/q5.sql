COPY (
  SELECT x.*, big.id1 AS big_id1, big.id2 AS big_id2, big.id4 AS big_id4, big.id5 AS big_id5, big.id6 AS big_id6, v2
  FROM read_csv($input || '/x.csv', auto_detect = false, header = true,
    columns = {id1: 'INTEGER', id2: 'INTEGER', id3: 'INTEGER', id4: 'VARCHAR', id5: 'VARCHAR', id6: 'VARCHAR', v1: 'DOUBLE'}) x
  JOIN read_csv($input || '/big.csv', auto_detect = false, header = true,
    columns = {id1: 'INTEGER', id2: 'INTEGER', id3: 'INTEGER', id4: 'VARCHAR', id5: 'VARCHAR', id6: 'VARCHAR', v2: 'DOUBLE'}) big USING (id3)
) TO $output (FORMAT csv, PRESERVE_ORDER false);
