// Generates the states of one `aggregate` node, as the engine's aggregate function. Each distinct operand is evaluated
// once for a row, and aggregators that need the same state of it share that state.
import { type AggregateCode, AggregateGenerator, CompiledCombiner } from "../../aggregate/aggregate-compiler.ts";
import { NUMBER_KINDS } from "../../aggregate/combiners.ts";
import {
  addBigintToDoubles,
  finalizeDoubleMean,
  finalizeDoubleSum,
  finalizeMixedSum,
  roundIntegerSum,
} from "../../aggregate/exact-sum.ts";
import {
  addBigintProduct,
  finalizeCorrelation,
  finalizeCovariance,
  finalizeDeviation,
  getComoment,
} from "../../aggregate/moments.ts";
import {
  DOUBLE_SUM,
  generateAddIntegerProduct,
  generateAddProduct,
  generateSumState,
  generateUnits,
  INTEGER_SUM,
  INTEGRAL_DOUBLE_SUM,
  PRODUCT_SUM,
  type SumFormat,
} from "../../aggregate/sum-code.ts";
import { DistinctCounter, QuantileSelector, type ValueCollectorClass } from "../../aggregate/value-collectors.ts";
import { LIST_SLOT_COUNT } from "../../aggregate/value-lists.ts";
import { bind, type Code, joinCode, js, literal } from "../../codegen/code.ts";
import { TypeMismatchError } from "../../types/codec.ts";
import { generateComposite } from "../../types/composite-code.ts";
import { POWERS_OF_TEN } from "../../types/digits.ts";
import { compareDynamic, dynamicType } from "../../types/dynamic.ts";
import { DECIMAL_LIMIT } from "../../types/integers.ts";
import type { Type } from "../../types/type.ts";
import { createJobError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import type { AggregatorSpec, CustomAggregate } from "../aggregators.ts";
import { rejectPromise } from "./row-operators.ts";

// The tag of a pending or selected value. As bits, they also record which kinds of value a sum has received.
const NULL_TAG = 0;
const NUMBER_TAG = 1;
const OBJECT_TAG = 2;

type StateCode = Omit<AggregateCode, "buffer" | "finalize">;
type SelectionKind = "min" | "max" | "first" | "last";

/** The aggregators of moments.ts. Their result is null for a group of one row. */
export const MOMENT_KINDS = ["stddev", "variance", "covariance", "correlation"] as const;
type MomentKind = (typeof MOMENT_KINDS)[number];

export function isMomentKind(kind: string): kind is MomentKind {
  return MOMENT_KINDS.includes(kind as MomentKind);
}

/** The sums over the rows in which neither `x` nor `y` is null. The last four are expressions for results. */
interface Moments {
  readonly x: Operand;
  readonly y: Operand;
  readonly count: Code;
  readonly xx: Code;
  readonly yy: Code;
  readonly xy: Code;
}

/** A value that the map function computes from each row, and the states that aggregate it. */
export class Operand {
  /** The expression for the value, within the emitted `value`. */
  readonly value: Code;
  /** Undefined if the values are dynamic. */
  readonly type: Type<unknown> | undefined;
  readonly isNullable: boolean;
  /** True if the type shows that each value is a number or null. */
  readonly isNumber: boolean;
  /** For a decimal, what makes its values integers. Undefined if the values need not be integers. */
  readonly scaleFactor: number | undefined;
  /** The first aggregator that needs numbers, for the error if a value is not one. */
  numericConsumer: string | undefined;
  /** True if a state reads values other than numbers. */
  keepsObjects = false;
  /** The type whose keys a distinct count compares. */
  keyType: Type<unknown> | undefined;
  /** The result of each state that has been generated. */
  readonly states = new Map<string, Code>();
  private readonly generator: AggregateGenerator;
  private readonly pendingSlots = new Map<string, Code>();

  constructor(generator: AggregateGenerator, value: Code, type: Type<unknown> | undefined) {
    this.generator = generator;
    this.value = value;
    this.type = type?.descriptor.kind === "json" ? undefined : type;
    const descriptor = this.type?.descriptor;
    this.isNullable = descriptor === undefined || descriptor.kind === "none" || type!.modifiers.isNullable === true;
    this.isNumber = descriptor !== undefined && NUMBER_KINDS.includes(descriptor.kind);
    if (this.isNumber && descriptor!.kind !== "double" && descriptor!.kind !== "float")
      this.scaleFactor = descriptor!.kind === "decimal" ? POWERS_OF_TEN[descriptor!.scale] : 1;
  }

  get mayBeNumber(): boolean {
    return this.isNumber || this.type === undefined;
  }

  get codec() {
    return (this.type ?? dynamicType).baseType.codec;
  }

  /** The expression for a field of the pending value. Only the fields that some state reads get a slot. */
  getPending(field: "tag" | "number" | "keyStart" | "keyEnd"): Code {
    if (field === "tag" && !this.isNullable) return js`${this.isNumber ? NUMBER_TAG : OBJECT_TAG}`;
    return js`pending.slots[${this.getPendingSlot(field)}]`;
  }

  /** Statements that pass the pending value, unless it is null, to one of the two generators. */
  generateDispatch(generateNumber: (value: Code) => Code, generateObject: (value: Code) => Code): Code {
    this.keepsObjects = true;
    const tag = this.getPending("tag");
    return js`${this.mayBeNumber && js`if (${tag} === ${NUMBER_TAG}) { ${generateNumber(this.getPending("number"))} }`}
      ${!this.isNumber && js`if (${tag} === ${OBJECT_TAG}) { ${generateObject(js`pending.get(${this.getPendingSlot("number")})`)} }`}`;
  }

  /** The expression for the pending number, in the units of a decimal. */
  generateNumber(): Code {
    return generateUnits(this.getPending("number"), this.scaleFactor ?? 1);
  }

  /** Like `generateNumber`, for a value that may be a bigint. */
  generateNumeric(): Code {
    if (this.isNumber) return this.generateNumber();
    return js`(${this.getPending("tag")} === ${NUMBER_TAG} ? ${this.generateNumber()} : pending.get(${this.getPendingSlot("number")}))`;
  }

  /** Statements that add the pending value, unless it is null, to the sum at `slot`. */
  generateAdd(format: SumFormat, slot: Code): Code {
    return this.generateDispatch(
      () => format.generateAdd(slot, this.generateNumber()),
      (value) => js`${bind(addBigintToDoubles)}(state, ${slot}, ${value});`,
    );
  }

  /** Statements that validate the value, and copy it to `pending`. Call it after all states have been generated. */
  generateBuffer(): Code {
    const { pendingSlots, keyType, numericConsumer } = this;
    const setTag = (tag: number) => pendingSlots.has("tag") && js`${this.getPending("tag")} = ${tag};`;
    const bufferObject = this.isNumber
      ? js`throw new ${bind(TypeMismatchError)}("a number", operand);`
      : js`${numericConsumer !== undefined && js`if (typeof operand !== "bigint") ${bind(rejectNonNumber)}(operand, ${literal(numericConsumer)});`}
        ${this.type === undefined && js`if (operand instanceof Promise) ${bind(rejectPromise)}(operand, "an aggregator");`}
        ${this.keepsObjects && js`pending.create(${this.getPendingSlot("number")}, ${bind(this.codec.copy, "copy")}(operand));`}`;
    const bufferKey =
      keyType &&
      js`const { keys } = pending;
        ${this.getPending("keyStart")} = keys.length;
        if (operand != null) ${bind(keyType.baseType.codec.writeKey, "writeKey")}(keys, operand);
        pending.heapBytes += (${this.getPending("keyEnd")} = keys.length) - ${this.getPending("keyStart")};`;
    return js`{
      const operand = ${this.value};
      ${this.mayBeNumber && js`if (typeof operand === "number") { ${setTag(NUMBER_TAG)} ${pendingSlots.has("number") && js`${this.getPending("number")} = operand;`} } else`}
      ${this.isNullable && js`if (operand == null) { ${setTag(NULL_TAG)} } else`}
      { ${setTag(OBJECT_TAG)} ${bufferObject} }
      ${bufferKey}
    }`;
  }

  private getPendingSlot(field: string): Code {
    return this.pendingSlots.getOrInsertComputed(field, () => this.generator.pending.allocateSlot());
  }
}

/** Each `generate` method adds the states that it lacks, and returns the expression for a result. */
export class StateGenerator {
  private readonly generator = new AggregateGenerator();
  private readonly operands: Operand[] = [];
  private readonly states: StateCode[] = [];
  private readonly lists: { slot: number; Collector: ValueCollectorClass }[] = [];
  private readonly moments: Moments[] = [];
  private hasCustomState = false;

  addOperand(value: Code, type: Type<unknown> | undefined): Operand {
    this.operands.push(new Operand(this.generator, value, type));
    return this.operands.at(-1)!;
  }

  /** The combiner's final value is the tuple of `results`. */
  compile(label: string, results: readonly Code[]): CompiledCombiner {
    const { generator, states } = this;
    const buffers = this.operands.map((operand) => operand.generateBuffer());
    const fields = results.map((_, index) => ({ name: String(index) }));
    const finalize = generateComposite({ kind: "tuple", fields }, (_, index) => results[index]!, js`state, slot`);
    return new CompiledCombiner({
      ...generator.compile(label, { ...generator.joinStates(buffers, states), finalize }),
      lists: this.lists,
      isUnbatched: this.hasCustomState,
    });
  }

  /** `name` is that of the aggregator's column. */
  generateResult(spec: Exclude<AggregatorSpec, { kind: "custom" }>, operands: readonly Operand[], name: string): Code {
    const [operand] = operands;
    if (operand === undefined || spec.kind === "count") return this.generateCount(operand);
    const subject = `agg.${spec.kind} for ${formatValue(name)}`;
    const share = (generate: () => Code) => operand.states.getOrInsertComputed(spec.kind, generate);
    switch (spec.kind) {
      case "countDistinct":
        return this.generateDistinctCount(operand);
      case "min":
      case "max":
      case "first":
      case "last":
        return share(() => this.generateSelection(operand, spec.kind as SelectionKind));
    }
    for (const each of operands) each.numericConsumer ??= subject;
    if (isMomentKind(spec.kind)) return this.generateMomentResult(spec.kind, operand, operands[1] ?? operand);
    switch (spec.kind) {
      case "sum":
        return share(() => this.generateSum(operand, subject));
      case "mean":
        return this.generateMean(operand);
      default:
        return this.generateQuantile(operand, (spec as { fraction: number }).fraction);
    }
  }

  /** `row` is the expression for the row, within the emitted `value`. */
  generateCustom(functions: CustomAggregate<unknown, unknown, unknown>, row: Code): Code {
    const custom = bind(functions, "custom");
    const { writeValue, readValue } = dynamicType.codec;
    this.hasCustomState = true;
    const slot = this.allocateSlots(3);
    const generateCall = (method: "add" | "merge", argument: Code) => js`
      const previous = state.get(${slot});
      let next = ${custom}[${literal(method)}](previous, ${argument});
      if (next === undefined) next = previous;
      else if (next !== previous && (typeof next !== typeof previous || next instanceof Promise))
        ${bind(checkCustomState)}(${custom}, ${literal(method)}, next);`;
    const update = js`{ ${generateCall("add", row)} state.setGrowing(${slot}, next); }`;
    const partial = js`${bind(readValue, "readState")}(source)`;
    this.states.push({
      initialize: js`state.createGrowing(${slot}, ${custom}.create()); ${update}`,
      update,
      serialize: js`${bind(writeCustomState)}(${bind(writeValue, "writeState")}, sink, state.get(${slot}));`,
      deserialize: js`state.createGrowing(${slot}, ${partial});`,
      merge: js`{ ${generateCall("merge", partial)} state.setGrowing(${slot}, next); }`,
    });
    return js`${bind(finishCustom)}(${custom}, state.get(${slot}))`;
  }

  private allocateSlots(count = 1): Code {
    return this.generator.state.allocateSlot(count);
  }

  /** Adds a state that starts from an identity, which `clear` sets. */
  private addState(clear: Code, update: Code, serialize: Code, merge: Code): void {
    this.states.push({
      initialize: js`${clear} ${update}`,
      update,
      serialize,
      deserialize: js`${clear} ${merge}`,
      merge,
    });
  }

  /** Returns the expression for the count. */
  private addCounter(increment: Code): Code {
    const count = js`state.slots[${this.allocateSlots()}]`;
    this.addState(
      js`${count} = 0;`,
      js`${count} += ${increment};`,
      js`sink.writeDouble(${count});`,
      js`${count} += source.readDouble();`,
    );
    return count;
  }

  /** Adds an exact sum, and returns its first slot. */
  private addSum(format: SumFormat, generateUpdate: (slot: Code) => Code): Code {
    const slot = this.allocateSlots(format.slotCount);
    const { clear, ...code } = generateSumState(format, slot);
    const update = generateUpdate(slot);
    this.states.push({ ...code, initialize: js`${clear} ${update}`, update });
    return slot;
  }

  private generateCount(operand: Operand | undefined): Code {
    if (!operand?.isNullable) return js`state.pairCount`;
    return operand.states.getOrInsertComputed("count", () =>
      this.addCounter(js`+(${operand.getPending("tag")} !== ${NULL_TAG})`),
    );
  }

  /** Returns the first slot of the exact sum. */
  private getTotalSlot(operand: Operand): Code {
    const format = operand.scaleFactor === undefined ? DOUBLE_SUM : INTEGER_SUM;
    return operand.states.getOrInsertComputed("total", () =>
      this.addSum(format, (slot) => operand.generateAdd(format, slot)),
    );
  }

  private generateSum(operand: Operand, subject: string): Code {
    const slot = this.getTotalSlot(operand);
    const { scaleFactor, type } = operand;
    let tags = operand.getPending("tag");
    if (operand.isNullable) {
      const tag = tags;
      tags = js`state.slots[${this.allocateSlots()}]`;
      this.addState(
        js`${tags} = 0;`,
        js`${tags} |= ${tag};`,
        js`sink.writeByte(${tags});`,
        js`${tags} |= source.readByte();`,
      );
    }
    const limit = type?.descriptor.kind === "decimal" ? DECIMAL_LIMIT : 2 ** 53;
    const numberSum =
      scaleFactor === undefined
        ? js`${bind(finalizeDoubleSum)}(state, ${slot})`
        : js`${bind(unscaleSum)}(${bind(roundIntegerSum)}(state, ${slot}), ${scaleFactor}, ${limit}, ${literal(subject)})`;
    return js`(${tags} === ${NULL_TAG} ? null : ${tags} === ${NUMBER_TAG} ? ${numberSum} : ${bind(finalizeMixedSum)}(state, ${slot}))`;
  }

  private generateMean(operand: Operand): Code {
    const [slot, count] = [this.getTotalSlot(operand), this.generateCount(operand)];
    const mean =
      operand.scaleFactor === undefined
        ? js`${bind(finalizeDoubleMean)}(state, ${slot}, ${count})`
        : js`${bind(roundIntegerSum)}(state, ${slot}) / (${count} * ${operand.scaleFactor})`;
    return js`(${count} === 0 ? null : ${mean})`;
  }

  private generateMomentResult(kind: MomentKind, x: Operand, y: Operand): Code {
    const { count, xx, yy, xy } = this.moments.find((each) => each.x === x && each.y === y) ?? this.addMoments(x, y);
    if (kind === "correlation") return js`${bind(finalizeCorrelation)}(${xy}, ${xx}, ${yy})`;
    const result =
      kind === "stddev"
        ? js`${bind(finalizeDeviation)}(${xx}, ${count}, ${x.scaleFactor ?? 1})`
        : js`${bind(finalizeCovariance)}(${xy}, ${count}, ${(x.scaleFactor ?? 1) * (y.scaleFactor ?? 1)})`;
    return js`(${count} < 2 ? null : ${result})`;
  }

  private addMoments(x: Operand, y: Operand): Moments {
    const operands = [...new Set([x, y])];
    const generateTagTest = (test: Code) =>
      joinCode(
        operands.map((each) => js`${each.getPending("tag")} ${test}`),
        " && ",
      );
    const hasValues = generateTagTest(js`!== ${NULL_TAG}`);
    const count = x.isNullable || y.isNullable ? this.addCounter(js`+(${hasValues})`) : this.generateCount(undefined);
    const addTotal = (operand: Operand) => {
      const format = operand.scaleFactor === undefined ? DOUBLE_SUM : INTEGRAL_DOUBLE_SUM;
      return this.addSum(format, (slot) => js`if (${hasValues}) { ${operand.generateAdd(format, slot)} }`);
    };
    const sums = new Map(operands.map((operand) => [operand, addTotal(operand)]));
    const addComoment = (a: Operand, b: Operand) => {
      const generateAdd =
        a.scaleFactor !== undefined && b.scaleFactor !== undefined ? generateAddIntegerProduct : generateAddProduct;
      const products = this.addSum(
        PRODUCT_SUM,
        (
          slot,
        ) => js`if (${generateTagTest(js`=== ${NUMBER_TAG}`)}) ${generateAdd(slot, a.generateNumber(), b.generateNumber())}
          ${!(x.isNumber && y.isNumber) && js`else if (${hasValues}) ${bind(addBigintProduct)}(state, ${slot}, ${a.generateNumeric()}, ${b.generateNumeric()});`}`,
      );
      return js`${bind(getComoment)}(state, ${count}, ${sums.get(a)}, ${sums.get(b)}, ${products})`;
    };
    const xx = addComoment(x, x);
    this.moments.push({ x, y, count, xx, yy: x === y ? xx : addComoment(y, y), xy: x === y ? xx : addComoment(x, y) });
    return this.moments.at(-1)!;
  }

  /** A state that is one of the values. Of equal values, `min` and `max` keep the earliest. */
  private generateSelection(operand: Operand, kind: SelectionKind): Code {
    const { isNumber, mayBeNumber, isNullable, codec } = operand;
    const tag = isNullable ? js`state.slots[${this.allocateSlots()}]` : operand.getPending("tag");
    const number = mayBeNumber && js`state.slots[${this.allocateSlots()}]`;
    const objectSlot = !isNumber && this.allocateSlots();
    const object = objectSlot && js`state.get(${objectSlot})`;
    const selected = number && object ? js`(${tag} === ${NUMBER_TAG} ? ${number} : ${object})` : js`${number}${object}`;

    const generateIsPreferred = (candidateTag: number): Code => {
      if (kind === "first" || kind === "last") return literal(kind === "last");
      const order = js`${bind(compareDynamic)}(candidate, ${selected})`;
      const byOrder = kind === "min" ? js`${order} < 0` : js`${order} > 0`;
      if (candidateTag === OBJECT_TAG) return byOrder;
      const byValue =
        kind === "min"
          ? js`candidate < ${number} || ${number} !== ${number}`
          : js`candidate > ${number} || candidate !== candidate`;
      return isNumber ? byValue : js`(${tag} === ${NUMBER_TAG} ? ${byValue} : ${byOrder})`;
    };
    const generateSelect = (isFirst: boolean, candidateTag: number, value: Code) => js`
      const candidate = ${value};
      if (${isFirst ? js`true` : js`${isNullable && js`${tag} === ${NULL_TAG} ||`} ${generateIsPreferred(candidateTag)}`}) {
        ${isNullable && js`${tag} = ${candidateTag};`}
        ${candidateTag === NUMBER_TAG ? js`${number} = candidate;` : js`state.replace(${objectSlot}, candidate);`}
      }`;
    const generateUpdate = (isFirst: boolean) =>
      operand.generateDispatch(
        (value) => generateSelect(isFirst, NUMBER_TAG, value),
        (value) => generateSelect(isFirst, OBJECT_TAG, value),
      );
    const generateMerge = (isFirst: boolean) => js`{
      const partialTag = ${isNullable ? js`source.readByte()` : tag};
      ${number && js`if (partialTag === ${NUMBER_TAG}) { ${generateSelect(isFirst, NUMBER_TAG, js`source.readDouble()`)} }`}
      ${object && js`if (partialTag === ${OBJECT_TAG}) { ${generateSelect(isFirst, OBJECT_TAG, js`${bind(codec.readValue, "readValue")}(source)`)} }`}
    }`;
    const clear = js`${isNullable && js`${tag} = ${NULL_TAG};`} ${objectSlot && js`state.unset(${objectSlot});`}`;
    this.states.push({
      initialize: js`${clear} ${generateUpdate(true)}`,
      update: generateUpdate(false),
      serialize: js`${isNullable && js`sink.writeByte(${tag});`}
        ${number && js`if (${tag} === ${NUMBER_TAG}) sink.writeDouble(${number});`}
        ${object && js`if (${tag} === ${OBJECT_TAG}) ${bind(codec.writeValue, "writeValue")}(sink, ${object});`}`,
      deserialize: js`${clear} ${generateMerge(true)}`,
      merge: generateMerge(false),
    });
    return js`(${tag} === ${NULL_TAG} ? null : ${selected})`;
  }

  /** Returns the expression for the list's collector. The tasks serialize and merge lists. */
  private addList(Collector: ValueCollectorClass, generateUpdate: (slot: Code) => Code): Code {
    this.lists.push({ slot: this.generator.state.slotCount, Collector });
    const slot = this.allocateSlots(LIST_SLOT_COUNT);
    this.addState(js`state.slots[${slot}] = state.slots[${slot} + 1] = 0;`, generateUpdate(slot), js``, js``);
    return js`state.collectors[${this.lists.length - 1}]`;
  }

  private generateQuantile(operand: Operand, fraction: number): Code {
    const selector = operand.states.getOrInsertComputed("numbers", () =>
      this.addList(QuantileSelector, (slot) =>
        operand.generateDispatch(
          (value) => js`state.lists.addNumber(${slot}, ${value});`,
          (value) => js`state.lists.addNumber(${slot}, Number(${value}));`,
        ),
      ),
    );
    return js`${selector}.getQuantile(${fraction})`;
  }

  private generateDistinctCount(operand: Operand): Code {
    const [start, end] = [operand.getPending("keyStart"), operand.getPending("keyEnd")];
    const counter = operand.states.getOrInsertComputed("keys", () =>
      this.addList(
        DistinctCounter,
        (slot) =>
          js`if (${operand.getPending("tag")} !== ${NULL_TAG}) state.lists.addKey(${slot}, pending.keys, ${start} | 0, ${end} | 0);`,
      ),
    );
    return js`${counter}.getCount()`;
  }
}

/** `units` is the sum of a typed column, in the units of its scale. From `limit` on, its type cannot hold it. */
function unscaleSum(units: number, scaleFactor: number, limit: number, subject: string): number {
  if (Math.abs(units) < limit) return units / scaleFactor;
  throw createJobError(
    `${subject} is about ${(units / scaleFactor).toPrecision(3)}, which has too many digits to be an exact number.`,
    `For a rounded sum, write agg.sum((row) => Number(row.column)).${scaleFactor === 1 ? " For an exact one, use BigInt in place of Number." : ""}`,
  );
}

function rejectNonNumber(value: unknown, subject: string): never {
  if (value instanceof Promise) rejectPromise(value, "an aggregator");
  const hint =
    typeof value === "string"
      ? "Convert it, as in (row) => Number(row.price), or read the file with types, as in csv(t.record({ price: t.double }))."
      : "Convert it in a function, as in (row) => Number(row.column).";
  throw createJobError(`${subject} needs numbers or bigints, not ${formatValue(value)}.`, hint);
}

/** Detects an arrow function such as `(list, row) => list.push(row)`, whose result is not the state. */
function checkCustomState(
  functions: CustomAggregate<unknown, unknown, unknown>,
  method: string,
  result: unknown,
): void {
  if (result instanceof Promise) rejectPromise(result, "an aggregator");
  const initial = functions.create();
  if (typeof result === "object" || typeof initial !== "object" || initial === null) return;
  throw createJobError(
    `agg.custom's ${method} returned ${formatValue(result)}, but create returns an object.`,
    "Return the state, or put the function's body in braces so that it returns nothing.",
  );
}

function writeCustomState<Sink>(writeValue: (sink: Sink, value: unknown) => void, sink: Sink, state: unknown): void {
  try {
    writeValue(sink, state);
  } catch (error) {
    if (!(error instanceof TypeMismatchError)) throw error;
    throw createJobError(
      `The state of agg.custom cannot be sent between tasks: ${error.message}.`,
      "Keep plain objects, arrays, Maps, Sets or typed arrays in the state. For any other state, use mapGroups.",
    );
  }
}

export function finishCustom(functions: CustomAggregate<unknown, unknown, unknown>, state: unknown): unknown {
  const result = functions.finish ? functions.finish(state) : state;
  return result instanceof Promise ? rejectPromise(result, "an aggregator") : result;
}
