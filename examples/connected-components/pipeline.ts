// Labels each node of an undirected graph with the smallest node of its component, by label propagation.
import { agg, csv, Dataset, t } from "mapshard";

const Edge = t.record({ source: t.long, target: t.long });

// Both directions of each edge, and self-loops so that a node also receives its own label.
using links = await Dataset.read("edges.csv", csv(Edge))
  .flatMap(({ source, target }) => [source, target].flatMap((node) => [source, target].map((to) => ({ node, to }))))
  .distinct()
  .cache();

let labels = await links
  .groupBy("node")
  .aggregate({ component: agg.min("to") })
  .cache();
for (let changedCount = Infinity; changedCount > 0;) {
  using previous = labels;
  labels = await links
    .join(previous, "node")
    .groupBy({ node: (link) => link.to })
    .aggregate({ component: agg.min("component") })
    .cache();
  changedCount = await labels.join(previous, ["node", "component"], { type: "anti" }).count();
}
await labels.sortBy("node").write("-");
