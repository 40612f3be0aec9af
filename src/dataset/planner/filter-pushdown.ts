// Pushes a filter below the joins that precede it. Each pure term whose columns come from one side is also tested on that
// side, before its rows are stored or shuffled. The filter stays, so neither the rows nor their order change.
import { bind, createVariable, joinCode, js } from "../../codegen/code.ts";
import type { PredicateTerm } from "../../formats/scan-predicate.ts";
import { analyzeFilter } from "../../planner/analysis/predicates.ts";
import { getDecodedClosure } from "../capture/graph-decoder.ts";
import type { LogicalNode } from "../logical-plan.ts";
import { JoinKey, type JoinSide, SIDES } from "../operators/join-keys.ts";
import { JoinColumns } from "../operators/join-rows.ts";
import { generateColumn } from "./expressions.ts";
import type { PlanContext, RowOperator } from "./physical-plan.ts";

/** Returns the operator to append to each input of a join that has one. */
export async function pushFiltersBelowJoins(
  nodes: readonly LogicalNode[],
  consumerCounts: ReadonlyMap<LogicalNode, number>,
  context: PlanContext,
): Promise<Map<LogicalNode, RowOperator>> {
  const termsByNode = new Map<LogicalNode, PredicateTerm[]>();
  const analyzeCallback = ({ callback }: LogicalNode<"filter">) => analyzeFilter(callback, getDecodedClosure);
  /** Moves `term`, which tests the rows of `node`, down through pure operators. Returns true if all of it went below a join. */
  const pushTerm = async (term: PredicateTerm, node: LogicalNode): Promise<boolean> => {
    const hasColumns = term.columns.every((name) => context.getSchema(node).columns?.has(name));
    if (!hasColumns || consumerCounts.get(node)! > 1) return false;
    if (node.kind === "select" || (node.kind === "filter" && (await analyzeCallback(node)).isComplete))
      return pushTerm(term, node.inputs[0]!);
    let isPushed = false;
    for (const [side, sideTerm] of node.kind === "join" ? divideTerm(term, node, context) : []) {
      const input = node.inputs[side]!;
      if (consumerCounts.get(input)! > 1) continue;
      if (!(await pushTerm(sideTerm, input))) termsByNode.getOrInsert(input, []).push(sideTerm);
      isPushed = sideTerm === term;
    }
    return isPushed;
  };
  for (const node of nodes) {
    // A join derives its rows' ids from their positions.
    if (node.kind !== "filter" || context.getRequirement(node).needsId) continue;
    for (const term of (await analyzeCallback(node)).terms) await pushTerm(term, node.inputs[0]!);
  }
  return new Map(termsByNode.entries().map(([node, terms]) => [node, createTermOperator(terms)]));
}

/** What `term` implies for each side of which dropping a row drops only the result's rows that have its values. */
function divideTerm(term: PredicateTerm, node: LogicalNode<"join">, context: PlanContext): [JoinSide, PredicateTerm][] {
  const joinColumns = new JoinColumns(node, context);
  const key = new JoinKey(node, context);
  // The check of untyped keys must see every row.
  if (!joinColumns.isStatic || SIDES.some((side) => key.hasUntypedColumn(side))) return [];
  return SIDES.flatMap((side): [JoinSide, PredicateTerm][] => {
    const columns = term.columns.filter((name) => joinColumns.getSourceSides(name).every((each) => each === side));
    if (columns.length === 0 || joinColumns.canBeMissing(side)) return [];
    const sideTerm = columns.length === term.columns.length ? term : term.restrictTo?.(columns);
    return sideTerm ? [[side, sideTerm]] : [];
  });
}

/** A row on which a term throws is kept, since the filter might never have seen it. */
function createTermOperator(terms: readonly PredicateTerm[]): RowOperator {
  return {
    description: "",
    isFusable: true,
    inspectedColumns: new Set(terms.flatMap(({ columns }) => columns)),
    redundantTerms: terms,
    generateCode(input, consume) {
      const tests = terms.map(
        ({ columns, test }) =>
          js`${bind(test, "term")}(${joinCode(columns.map((name) => generateColumn(input.row, name)))})`,
      );
      const isKept = createVariable("isKept");
      return js`let ${isKept} = true;
        try { ${isKept} = ${joinCode(tests, " && ")}; } catch {}
        if (${isKept}) { ${consume(input)} }`;
    },
  };
}
