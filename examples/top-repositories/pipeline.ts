// The 3 repositories with the most pushes on each day, with their distinct users and 95th percentile of push size.
import { agg, Dataset } from "mapshard";

interface Event {
  type: string;
  created_at: string;
  actor: { login: string };
  repo: { name: string };
  payload: { size?: number };
}

await Dataset.read<Event>("events.jsonl")
  .filter((event) => event.type === "PushEvent")
  .groupBy({ day: (event) => event.created_at.slice(0, 10), repository: (event) => event.repo.name })
  .aggregate({
    pushes: agg.count(),
    users: agg.countDistinct((event) => event.actor.login),
    p95Size: agg.quantile((event) => event.payload.size, 0.95),
  })
  .groupBy("day")
  .top(3, "-pushes", "repository")
  .sortBy("day", "-pushes", "repository")
  .write("-");
