// Pushes the filters that directly follow a scan, and the key filter of a hash join after them, into the reader.
import { bind, js } from "../../codegen/code.ts";
import { compileCode } from "../../codegen/compile.ts";
import type { PredicateTerm, ScanPredicate } from "../../formats/scan-predicate.ts";
import { analyzeFilter } from "../../planner/analysis/predicates.ts";
import { getDecodedClosure } from "../capture/graph-decoder.ts";
import type { ColumnSet, RowOperator } from "./physical-plan.ts";

/** `states` has the result of each operator's `createState`. `replacedOperators` are the filters that `predicate` replaces. */
export async function planScanPredicate(
  operators: readonly RowOperator[],
  states: readonly unknown[] | undefined,
): Promise<{ predicate: ScanPredicate; replacedOperators: ReadonlySet<RowOperator> }> {
  const terms: PredicateTerm[] = [];
  const replacedOperators = new Set<RowOperator>();
  const projections: RowOperator[] = [];
  const isScanColumn = (name: string) => projections.every(({ mapPath }) => mapPath!([name]).length > 0);
  let remainingColumns: ColumnSet = "all";
  for (const [index, operator] of operators.entries()) {
    const { filter, keyFilter, redundantTerms, mapPath, inspectedColumns } = operator;
    // A `select`, which renames no column.
    if (mapPath && inspectedColumns) {
      projections.push(operator);
      continue;
    }
    if (redundantTerms?.every(({ columns }) => columns.every(isScanColumn))) {
      terms.push(...redundantTerms.map((term) => ({ ...term, isRedundant: true })));
      continue;
    }
    if (keyFilter && isScanColumn(keyFilter.column)) {
      const test = js`(value) => ${keyFilter.generateTest(js`value`, bind(states![index], "state"))}`;
      terms.push({ columns: [keyFilter.column], test: compileCode(operator.description, test), isRedundant: true });
    }
    const analysis = filter && (await analyzeFilter(filter.callback, getDecodedClosure));
    if (!analysis?.terms.every(({ columns }) => columns.every(isScanColumn))) break;
    terms.push(...analysis.terms.map((term) => ({ ...term, isRedundant: !analysis.isComplete })));
    if (!analysis.isComplete) break;
    replacedOperators.add(operator);
    remainingColumns = filter!.outputColumns;
  }
  const isExclusive = (name: string) => remainingColumns !== "all" && !remainingColumns.has(name);
  const exclusiveColumns = new Set(terms.flatMap(({ columns }) => columns).filter(isExclusive));
  return { predicate: { terms, exclusiveColumns }, replacedOperators };
}
