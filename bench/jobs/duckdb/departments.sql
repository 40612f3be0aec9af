COPY (
  SELECT dept AS part, dept AS key, id, name, job, coalesce(manager, -1), hired, salary, coalesce(bonus, 0), dept
  FROM read_csv($input, auto_detect = false, header = false, columns = {
    id: 'INTEGER', name: 'VARCHAR', job: 'VARCHAR', manager: 'INTEGER',
    hired: 'VARCHAR', salary: 'INTEGER', bonus: 'INTEGER', dept: 'INTEGER'
  })
) TO $output (FORMAT csv, DELIMITER '\t', HEADER false, PARTITION_BY (part))
