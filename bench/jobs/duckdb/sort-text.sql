COPY (
  FROM read_csv($input, auto_detect = false, header = false, columns = {
    id: 'INTEGER', name: 'VARCHAR', position: 'VARCHAR', manager: 'INTEGER',
    hired: 'VARCHAR', salary: 'INTEGER', bonus: 'INTEGER', dept: 'INTEGER'
  })
  ORDER BY name
) TO $output (FORMAT csv, HEADER false)
