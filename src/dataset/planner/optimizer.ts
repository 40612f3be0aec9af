// The query optimizer: limit pushdown, top-N, and the merging and elimination of sorts. No rewrite changes the rows, their
// order or their ids. A node with several consumers runs once for all of them, so no rewrite goes through one.
import { countConsumers, type LogicalNode, type NodeKind, transformPlan } from "../logical-plan.ts";

/** Operators that output exactly one row for each input row. */
const ONE_TO_ONE_KINDS: readonly NodeKind[] = ["map", "select", "mapAsync"];
/** Operators whose set of output rows is independent of the input order. The order of async calls is observable. */
const ORDER_AGNOSTIC_KINDS: readonly NodeKind[] = ["map", "flatMap", "filter", "select", "sample"];
/** Operators that output a subset of their input rows or columns. */
const SUBSET_KINDS: readonly NodeKind[] = ["filter", "select", "sample", "union"];
/** Operators whose rows are decoded from files or from a shuffle, and so hold no class instances. */
const DECODING_KINDS: readonly NodeKind[] = ["scan", "sort", "shuffle", "limit", "distinct", "top", "partition"];
/** Aggregators that are independent of the row order. `min` and `max` are not: of 1 and 1n, they keep the earlier. */
const ORDER_AGNOSTIC_AGGREGATORS = [
  "count",
  "countDistinct",
  "sum",
  "mean",
  "stddev",
  "variance",
  "covariance",
  "correlation",
];

export function optimizePlan(root: LogicalNode): LogicalNode {
  const consumerCounts = countConsumers(root);
  const optimizer = new Optimizer();
  return transformPlan(root, (node, original) => {
    const result = optimizer.rewrite(node);
    if ((consumerCounts.get(original) ?? 0) > 1) optimizer.sharedNodes.add(result);
    return result;
  });
}

class Optimizer {
  readonly sharedNodes = new Set<LogicalNode>();

  /** The inputs of `node` have been rewritten. */
  rewrite(node: LogicalNode): LogicalNode {
    const input = node.inputs[0]!;
    if (node.kind === "limit") return this.pushLimit(node);
    if (node.kind === "sort" && this.isFullSort(input))
      return { ...node, inputs: input.inputs, order: [...node.order, ...input.order] };
    const ignoresOrder =
      node.kind === "aggregate" &&
      node.aggregators.every(({ aggregator }) => ORDER_AGNOSTIC_AGGREGATORS.includes(aggregator.kind));
    return ignoresOrder ? { ...node, inputs: [this.removeSorts(input)] } : node;
  }

  private isFullSort(node: LogicalNode): node is LogicalNode<"sort"> {
    return node.kind === "sort" && node.limit === undefined && !this.sharedNodes.has(node);
  }

  private removeSorts(node: LogicalNode): LogicalNode {
    if (this.isFullSort(node)) return this.removeSorts(node.inputs[0]!);
    if (this.sharedNodes.has(node) || !(ORDER_AGNOSTIC_KINDS.includes(node.kind) || node.kind === "union")) return node;
    return { ...node, inputs: node.inputs.map((input) => this.removeSorts(input)) };
  }

  /** Moves `limit` below one-to-one operators, if it can merge with the node there, or if that saves async calls. */
  private pushLimit(limit: LogicalNode<"limit">): LogicalNode {
    const { count } = limit;
    const chain: LogicalNode[] = [];
    let source = limit.inputs[0]!;
    for (; ONE_TO_ONE_KINDS.includes(source.kind) && !this.sharedNodes.has(source); source = source.inputs[0]!)
      chain.push(source);
    const rebuildChain = (input: LogicalNode) =>
      chain.reduceRight((each, node): LogicalNode => ({ ...node, inputs: [each] }), input);

    if (!this.sharedNodes.has(source)) {
      if (source.kind === "sort" || source.kind === "shuffle")
        return rebuildChain({ ...source, limit: Math.min(count, source.limit ?? count) });
      if (source.kind === "limit") {
        const merged = { ...source, count: Math.min(count, source.count) };
        return source.isLocal ? { ...limit, inputs: [rebuildChain(merged)] } : rebuildChain(this.pushLimit(merged));
      }
    }
    if (!chain.some(({ kind }) => kind === "mapAsync")) return limit;
    // A limit is a shuffle, which a row with a class instance cannot cross. Such rows get a limit for each split instead.
    if (hasOnlyPlainData(source)) return rebuildChain({ ...limit, inputs: [source] });
    return { ...limit, inputs: [rebuildChain({ ...limit, inputs: [source], isLocal: true })] };
  }
}

function hasOnlyPlainData({ kind, inputs }: LogicalNode): boolean {
  return DECODING_KINDS.includes(kind) || (SUBSET_KINDS.includes(kind) && inputs.every(hasOnlyPlainData));
}
