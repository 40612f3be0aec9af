// Estimates the size of each node's rows, in bytes of stored input, from the sizes of the files and the source of the
// callbacks. It reads no data and nothing downstream, so the order of a join's rows may depend on it.
import type { AnyNode } from "acorn";
import { parseFunction } from "../../planner/analysis/syntax.ts";
import { KB, sumBy } from "../../util/numbers.ts";
import type { LogicalNode } from "../logical-plan.ts";

// Guesses in the manner of System R, whose optimizer also had no statistics for an arbitrary predicate.
const EQUALITY_SELECTIVITY = 1 / 10;
const RANGE_SELECTIVITY = 1 / 3;
const DEFAULT_SELECTIVITY = 1 / 2;
const GROUPS_PER_ROW = 1 / 4;
const BYTES_PER_ROW = KB / 8;

const SEARCH_METHODS = ["includes", "has", "startsWith", "endsWith", "test"];

export interface SizeEstimate {
  readonly bytes: number;
  /** The fraction of its rows that filters have left. It also filters the other side of a join. */
  readonly selectivity: number;
}

/** `inputs` has the estimate for each input of `node`. */
export async function estimateSize(node: LogicalNode, inputs: readonly SizeEstimate[]): Promise<SizeEstimate> {
  const input = inputs[0]!;
  const limitRows = (rowCount = Infinity) =>
    applyFilter(input, Math.min(1, (rowCount * BYTES_PER_ROW) / input.bytes || 0));
  switch (node.kind) {
    case "scan":
      return { bytes: sumBy(node.files, ({ size }) => size), selectivity: 1 };
    case "filter": {
      const body = (await parseFunction(node.callback))?.root.body;
      return applyFilter(input, body ? estimateSelectivity(body) : DEFAULT_SELECTIVITY);
    }
    case "sample":
      return applyFilter(input, node.fraction);
    case "limit":
      return limitRows(node.count);
    case "sort":
    case "shuffle":
      return limitRows(node.limit);
    case "aggregate":
      return node.keys.length === 0 ? limitRows(1) : { ...input, bytes: input.bytes * GROUPS_PER_ROW };
    case "union":
      return {
        bytes: sumBy(inputs, ({ bytes }) => bytes),
        selectivity: Math.max(...inputs.map((each) => each.selectivity)),
      };
    case "join":
      // The join after a redundant one applies the same selectivity, which must count only once.
      return { ...estimateJoin(node, input, inputs[1]!), ...(node.isRedundant && { selectivity: input.selectivity }) };
    default:
      return input;
  }
}

function applyFilter({ bytes, selectivity }: SizeEstimate, fraction: number): SizeEstimate {
  return { bytes: bytes * fraction, selectivity: selectivity * fraction };
}

/** Assumes a foreign key: before any filter, each row of the larger side has one match. */
function estimateJoin({ type }: LogicalNode<"join">, left: SizeEstimate, right: SizeEstimate): SizeEstimate {
  if (type === "anti") return left;
  const [filteredLeft, filteredRight] = [
    type === "left" || type === "full" ? left : applyFilter(left, right.selectivity),
    type === "right" || type === "full" ? right : applyFilter(right, left.selectivity),
  ];
  if (type === "semi") return filteredLeft;
  return {
    bytes: filteredLeft.bytes + filteredRight.bytes,
    selectivity: Math.max(filteredLeft.selectivity, filteredRight.selectivity),
  };
}

/** The fraction of rows for which `condition` is true, if its terms are independent. */
function estimateSelectivity(condition: AnyNode): number {
  switch (condition.type) {
    case "BlockStatement": {
      const statement = condition.body.at(-1);
      const result = statement?.type === "ReturnStatement" && statement.argument;
      return result ? estimateSelectivity(result) : DEFAULT_SELECTIVITY;
    }
    case "LogicalExpression": {
      const [left, right] = [estimateSelectivity(condition.left), estimateSelectivity(condition.right)];
      return condition.operator === "&&" ? left * right : left + right - left * right;
    }
    case "UnaryExpression":
      return condition.operator === "!" ? 1 - estimateSelectivity(condition.argument) : DEFAULT_SELECTIVITY;
    case "BinaryExpression":
      if (condition.operator.startsWith("==")) return EQUALITY_SELECTIVITY;
      return condition.operator.startsWith("!=") ? 1 - EQUALITY_SELECTIVITY : RANGE_SELECTIVITY;
    case "CallExpression": {
      const { callee } = condition;
      const name = callee.type === "MemberExpression" && callee.property.type === "Identifier" && callee.property.name;
      return name && SEARCH_METHODS.includes(name) ? 2 * EQUALITY_SELECTIVITY : DEFAULT_SELECTIVITY;
    }
    default:
      return DEFAULT_SELECTIVITY;
  }
}
