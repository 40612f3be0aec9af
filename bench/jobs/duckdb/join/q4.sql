COPY (
  SELECT x.*, medium.id1 AS medium_id1, medium.id2 AS medium_id2, medium.id4 AS medium_id4, v2
  FROM read_csv($input || '/x.csv', auto_detect = false, header = true,
    columns = {id1: 'INTEGER', id2: 'INTEGER', id3: 'INTEGER', id4: 'VARCHAR', id5: 'VARCHAR', id6: 'VARCHAR', v1: 'DOUBLE'}) x
  JOIN read_csv($input || '/medium.csv', auto_detect = false, header = true,
    columns = {id1: 'INTEGER', id2: 'INTEGER', id4: 'VARCHAR', id5: 'VARCHAR', v2: 'DOUBLE'}) medium USING (id5)
) TO $output (FORMAT csv, PRESERVE_ORDER false);
