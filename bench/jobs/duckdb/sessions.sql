COPY (
  SELECT visitor, 1 + count(*) FILTER (gap > 1800)
  FROM (
    SELECT visitor, time - lag(time) OVER (PARTITION BY visitor ORDER BY time) AS gap
    FROM read_csv($input, auto_detect = false, header = false, columns = {
      visitor: 'VARCHAR', time: 'BIGINT', page: 'VARCHAR'
    })
  )
  GROUP BY visitor
  ORDER BY visitor
) TO $output (FORMAT csv, DELIMITER '\t', HEADER false)
