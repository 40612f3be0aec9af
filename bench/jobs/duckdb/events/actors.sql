COPY (
  SELECT type, count(*) AS events, count(DISTINCT actor.login) AS actors, count(DISTINCT org.login) AS organizations
  FROM read_ndjson($input, columns = {type: 'VARCHAR', actor: 'STRUCT(login VARCHAR)', org: 'STRUCT(login VARCHAR)'})
  GROUP BY type
) TO $output (FORMAT csv)
