COPY (
  SELECT commit.author.email AS email, count(*) AS commits, count_if(contains(commit.message, chr(10))) AS multiline
  FROM (
    SELECT unnest(payload.commits) AS commit
    FROM read_ndjson($input, columns = {
      payload: 'STRUCT(commits STRUCT(author STRUCT(email VARCHAR), message VARCHAR, "distinct" BOOLEAN)[])'
    })
  )
  WHERE commit."distinct"
  GROUP BY email
) TO $output (FORMAT csv)
