COPY (
  SELECT name AS "2", count(*) AS count, sum(salary) AS "6_sum", max(salary) AS "6_max"
  FROM read_csv($input, auto_detect = false, header = false, columns = {
    id: 'INTEGER', name: 'VARCHAR', position: 'VARCHAR', manager: 'INTEGER',
    hired: 'VARCHAR', salary: 'INTEGER', bonus: 'INTEGER', dept: 'INTEGER'
  })
  GROUP BY name
) TO $output (FORMAT csv)
