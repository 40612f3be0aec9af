// Decides how a map task runs an input's `map`: as a fused loop, and with its filter pushed into the reader.
import { embedSource, js } from "../codegen/code.ts";
import { compileCode } from "../codegen/compile.ts";
import type { ScanPredicate } from "../formats/scan-predicate.ts";
import { isStateful, type JobInput, type PushedPredicate } from "../plan/job-spec.ts";
import { analyzeParameter, ENTIRE_VALUE } from "../planner/analysis/escape-analysis.ts";
import { extractInlinableMap, type InlineFunction } from "../planner/analysis/inlining.ts";
import { analyzeFilter } from "../planner/analysis/predicates.ts";
import type { AnalyzedFunction } from "../planner/analysis/syntax.ts";
import { isDebugging } from "../util/debugging.ts";
import { createInlineOperator, type MapCompiler, type MapPipeline } from "./map-compiler.ts";

export interface MapLoopPlan {
  readonly pipeline: MapPipeline | undefined;
  readonly predicate: ScanPredicate | undefined;
}

/** `state` is the result of the input's `setup`. */
export async function planMapLoop(
  { map, compiled, format }: JobInput,
  compiler: MapCompiler,
  state: unknown,
): Promise<MapLoopPlan> {
  const inlined = compiled || isStateful(map) ? undefined : await extractInlinableMap(map.each);
  const operator = inlined ? createInlineOperator(inlined) : compiled?.fusedOperator;
  let pushed: PushedPredicate | undefined;
  // A debugger must see each call of a filter.
  if (format.acceptsPredicate && !isDebugging())
    pushed = await (inlined ? pushDownCondition(inlined) : compiled?.pushDownPredicate(state));
  return {
    pipeline: operator && compiler.createPipeline([operator], map.each, [pushed?.remainingOperator ?? operator]),
    predicate: pushed?.predicate,
  };
}

async function pushDownCondition({
  parameter,
  condition,
  results,
}: InlineFunction): Promise<PushedPredicate | undefined> {
  if (condition === undefined) return undefined;
  const compileFunction = (body: string) =>
    compileCode<AnalyzedFunction>("inlined map", js`(${embedSource(parameter)}) => (${embedSource(body)})`);
  const { terms, isComplete } = await analyzeFilter(compileFunction(condition));
  const { reads } = await analyzeParameter(compileFunction(`[${results}]`), 0);
  const isExclusive = (name: string) => isComplete && !reads.has(ENTIRE_VALUE) && !reads.has(name);
  return {
    predicate: {
      terms: terms.map((term) => ({ ...term, isRedundant: !isComplete })),
      exclusiveColumns: new Set(terms.flatMap(({ columns }) => columns).filter(isExclusive)),
    },
    remainingOperator: isComplete ? createInlineOperator({ parameter, results }) : undefined,
  };
}
