// Semi-join reduction. A sort-merge join shuffles a large side even if few of its rows can match: because the join's type
// prevents hashing the other side, or because only the keys of that side are small enough. This rewrite first filters the
// large side by a hash table of those keys. The join stays, and may then hash what is left.
import { type LogicalNode, transformPlan } from "../logical-plan.ts";
import { canHashKeys, isMergedBySize } from "../operators/join.ts";
import { JoinKey, type JoinSide, LEFT, RIGHT, SIDES } from "../operators/join-keys.ts";
import { JoinColumns } from "../operators/join-rows.ts";
import type { PlanContext } from "./physical-plan.ts";

// A small side that has neither property is probably a dimension table, which every row matches.
const MAX_SELECTIVITY = 1 / 4;
const MIN_SIZE_RATIO = 64;

/** `context` has the schemas and estimates of `root`. Returns `root` itself if no join qualifies. */
export function addSemiJoinFilters(root: LogicalNode, context: PlanContext): LogicalNode {
  let isChanged = false;
  const result = transformPlan(root, (node, original) => {
    const side = original.kind === "join" ? findReducibleSide(original, context) : undefined;
    if (side === undefined) return node;
    isChanged = true;
    return filterSide(node as LogicalNode<"join">, side);
  });
  return isChanged ? result : root;
}

function findReducibleSide(node: LogicalNode<"join">, context: PlanContext): JoinSide | undefined {
  const [columns, key] = [new JoinColumns(node, context), new JoinKey(node, context)];
  // The check of untyped keys, and the search for the columns of a missing row, must see every row.
  if (SIDES.some((side) => key.hasUntypedColumn(side) || columns.needsColumnScan(side))) return undefined;
  if (!isMergedBySize(node, context)) return undefined;
  return SIDES.find((side) => {
    const keySource = node.inputs[side === LEFT ? RIGHT : LEFT]!;
    const { bytes, selectivity } = context.getEstimate(keySource);
    const isSelective =
      selectivity <= MAX_SELECTIVITY || bytes * MIN_SIZE_RATIO <= context.getEstimate(node.inputs[side]!).bytes;
    return isSelective && !columns.keepsUnmatched(side) && canHashKeys(keySource, node.inputs[side]!, context);
  });
}

function filterSide(node: LogicalNode<"join">, side: JoinSide): LogicalNode {
  const { inputs, leftColumns, rightColumns } = node;
  const other = inputs[side === LEFT ? RIGHT : LEFT]!;
  // Each consumer of a scan would read its files, and count its bad records, again. Any other node runs once.
  const keySource: LogicalNode = other.kind === "scan" ? { kind: "union", inputs: [other] } : other;
  const filtered: LogicalNode = {
    kind: "join",
    type: "semi",
    inputs: [inputs[side]!, keySource],
    leftColumns: side === LEFT ? leftColumns : rightColumns,
    rightColumns: side === LEFT ? rightColumns : leftColumns,
    isRedundant: true,
  };
  return { ...node, inputs: side === LEFT ? [filtered, keySource] : [keySource, filtered] };
}
