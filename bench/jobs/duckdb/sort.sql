COPY (
  FROM read_csv($input, auto_detect = false, header = false, delim = '\t', quote = '', columns = {
    key: 'VARCHAR', value: 'VARCHAR'
  })
  ORDER BY key
) TO $output (FORMAT csv, DELIMITER '\t', HEADER false, QUOTE '')
