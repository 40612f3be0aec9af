COPY (
  SELECT repo.name AS repository, count(*) AS pushes, sum(payload.size) AS commits
  FROM read_ndjson($input, columns = {type: 'VARCHAR', repo: 'STRUCT(name VARCHAR)', payload: 'STRUCT(size INTEGER)'})
  WHERE type = 'PushEvent'
  GROUP BY repository
  ORDER BY commits DESC, repository
  LIMIT 100
) TO $output (FORMAT csv)
