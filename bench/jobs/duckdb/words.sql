COPY (
  SELECT word, count(*)
  FROM (
    SELECT unnest(string_split(line, ' ')) AS word
    FROM read_csv($input, auto_detect = false, header = false, delim = '\t', quote = '', columns = { line: 'VARCHAR' })
  )
  GROUP BY word
  ORDER BY word
) TO $output (FORMAT csv, DELIMITER '\t', HEADER false)
