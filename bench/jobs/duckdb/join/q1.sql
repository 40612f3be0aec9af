COPY (
  SELECT x.*, small.id4 AS small_id4, v2
  FROM read_csv($input || '/x.csv', auto_detect = false, header = true,
    columns = {id1: 'INTEGER', id2: 'INTEGER', id3: 'INTEGER', id4: 'VARCHAR', id5: 'VARCHAR', id6: 'VARCHAR', v1: 'DOUBLE'}) x
  JOIN read_csv($input || '/small.csv', auto_detect = false, header = true,
    columns = {id1: 'INTEGER', id4: 'VARCHAR', v2: 'DOUBLE'}) small USING (id1)
) TO $output (FORMAT csv, PRESERVE_ORDER false);
