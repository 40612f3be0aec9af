SELECT left(created_at::TEXT, 10) AS day, repo.name AS repository, count(*) AS pushes,
  count(DISTINCT actor.login) AS users, quantile_cont(payload.size, 0.95) AS p95Size
FROM 'events.jsonl'
WHERE type = 'PushEvent'
GROUP BY day, repository
QUALIFY row_number() OVER (PARTITION BY day ORDER BY pushes DESC, repository) <= 3
ORDER BY day, pushes DESC, repository
