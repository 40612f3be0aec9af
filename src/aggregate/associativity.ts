// Tests a job's `combine` for associativity on sample values, for `explain`.
import { isComposite, type Type } from "../types/type.ts";
import { CompiledCombiner, compileAggregate } from "./aggregate-compiler.ts";
import { AggregateState, PendingValues } from "./aggregate-state.ts";

/** The permitted rounding error for each kind of type, relative to the largest number involved. */
const RELATIVE_TOLERANCES: Partial<Record<string, number>> = { float: 1e-4, double: 1e-6, json: 1e-6 };

export interface AssociativityViolation {
  /** Three consecutive values: a, b and c. */
  readonly values: readonly unknown[];
  /** combine(combine(a, b), c) */
  readonly leftResult: unknown;
  /** combine(a, combine(b, c)) */
  readonly rightResult: unknown;
}

/** Returns a function that searches the values of one key for three on which `combine` is not associative. */
export function createAssociativityChecker(type: Type<unknown>, combine: unknown) {
  // Its final value cannot be combined again.
  if (combine instanceof CompiledCombiner) return () => undefined;
  const aggregate = compileAggregate(type, combine);
  const state = new AggregateState(new Float64Array(aggregate.slotCount));
  const pending = new PendingValues(aggregate.pendingSlotCount);
  const combinePair = (earlier: unknown, later: unknown) => {
    state.clear();
    aggregate.buffer(pending, 0, earlier);
    aggregate.initialize(state, 0, pending, 0);
    aggregate.buffer(pending, 0, later);
    aggregate.update(state, 0, pending, 0);
    return aggregate.finalize(state, 0);
  };
  return (keyValues: readonly unknown[]): AssociativityViolation | undefined => {
    for (let start = 0; start + 3 <= keyValues.length; start++) {
      const values = keyValues.slice(start, start + 3);
      const [a, b, c] = values;
      try {
        const leftResult = combinePair(combinePair(a, b), c);
        const rightResult = combinePair(a, combinePair(b, c));
        if (!isNearlyEqual(type, [leftResult, rightResult, ...values])) return { values, leftResult, rightResult };
      } catch {
        // A partial result may be out of range for `type` although the total is not.
      }
    }
    return undefined;
  };
}

/** Whether `values[0]` and `values[1]` differ only by rounding. The other `values` are the operands, which set the scale. */
function isNearlyEqual(type: Type<unknown>, values: readonly unknown[]): boolean {
  const { descriptor } = type;
  const [a, b] = values;
  if (Object.is(a, b)) return true;
  if (descriptor.kind === "instant" || descriptor.kind === "row") return String(a) === String(b);
  if (typeof a === "number" && typeof b === "number") {
    const maxMagnitude = Math.max(...values.filter((value) => typeof value === "number").map(Math.abs));
    const absoluteTolerance = descriptor.kind === "decimal" ? 2.5 * 10 ** -descriptor.scale : 0;
    return Math.abs(a - b) <= absoluteTolerance + maxMagnitude * (RELATIVE_TOLERANCES[descriptor.kind] ?? 0);
  }
  if (typeof a !== "object" || typeof b !== "object" || a === null || b === null) return false;
  const getMemberType = (name: string) => {
    if (isComposite(descriptor)) return descriptor.fields.find((field) => field.name === name)!.type;
    return descriptor.kind === "array" ? descriptor.itemType : type;
  };
  const getMembers = (name: string) => values.map((value) => (value as Record<string, unknown> | null)?.[name]);
  const names = Object.keys(a);
  return (
    names.length === Object.keys(b).length &&
    names.every((name) => isNearlyEqual(getMemberType(name), getMembers(name)))
  );
}
