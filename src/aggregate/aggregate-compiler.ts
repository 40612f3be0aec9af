// Compiles a job's `combine` to an aggregate function over rows of slots. A map task updates a partial aggregate for each
// key and serializes it; the reduce task merges the partial aggregates and finalizes the result.
import { bind, type Code, createVariable, js, splitStatements } from "../codegen/code.ts";
import { compileCode } from "../codegen/compile.ts";
import { generateComposite, generateCompositeCheck, generateFieldAccess } from "../types/composite-code.ts";
import { POWERS_OF_TEN } from "../types/digits.ts";
import { type CompositeDescriptor, type Field, getField, isComposite, type Type } from "../types/type.ts";
import type { ByteSink, ByteSource } from "../util/bytes.ts";
import { createUsageError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import type { AggregateState, PendingValues } from "./aggregate-state.ts";
import { createMinMax, first, last, max, min, NUMBER_KINDS, sum } from "./combiners.ts";
import { finalizeDoubleSum, finalizeIntegerSum } from "./exact-sum.ts";
import { DOUBLE_SUM, generateSumState, generateUnits, INTEGER_SUM } from "./sum-code.ts";
import type { ValueCollectorClass } from "./value-collectors.ts";

/** Only an unbatched aggregate is given the emitted `value`. */
type UpdateFunction = (
  state: AggregateState,
  slot: number,
  pending: PendingValues,
  pendingSlot: number,
  value?: unknown,
) => void;

/** `slot` is the first of a key's `slotCount` slots, and `pendingSlot` the first of a value's `pendingSlotCount`. */
export interface AggregateFunction {
  readonly slotCount: number;
  readonly pendingSlotCount: number;
  /** The bodies of the methods below, for a loop that cannot afford a call. */
  readonly code: AggregateCode;
  /** Validates an emitted `value`, and copies it into `pending` until its key has been looked up. */
  readonly buffer: (pending: PendingValues, pendingSlot: number, value: unknown) => void;
  /** Sets the state of a new key to a pending value. */
  readonly initialize: UpdateFunction;
  /** Combines the state with a pending value. */
  readonly update: UpdateFunction;
  /** Writes the state for the shuffle, without rounding. */
  readonly serialize: (state: AggregateState, slot: number, sink: ByteSink) => void;
  /** Sets the state to what `serialize` wrote. */
  readonly deserialize: (state: AggregateState, slot: number, source: ByteSource) => void;
  /** Combines the state with what `serialize` wrote. */
  readonly merge: (state: AggregateState, slot: number, source: ByteSource) => void;
  readonly finalize: (state: AggregateState, slot: number) => unknown;
  /**
   * For holistic aggregates: the slots, relative to a key's first, that refer to `state.lists`. The tasks shuffle those
   * lists, and `finalize` finds their values in `state.collectors`.
   */
  readonly lists?: readonly { readonly slot: number; readonly Collector: ValueCollectorClass }[];
  /** True if `initialize` and `update` read the emitted value itself, so that they must run before `emit` returns. */
  readonly isUnbatched?: boolean;
}

/** The `combine` of a job whose planner has generated the aggregate function. Its final value may have any type. */
export class CompiledCombiner {
  readonly aggregate: AggregateFunction;

  constructor(aggregate: AggregateFunction) {
    this.aggregate = aggregate;
  }
}

/** The body of each method, for one field or for the entire value. `finalize` is an expression. */
export type AggregateCode = Record<
  "buffer" | "initialize" | "update" | "serialize" | "deserialize" | "merge" | "finalize",
  Code
>;

const PARAMETERS: AggregateCode = {
  buffer: js`pending, pendingSlot, value`,
  initialize: js`state, slot, pending, pendingSlot, value`,
  update: js`state, slot, pending, pendingSlot, value`,
  serialize: js`state, slot, sink`,
  deserialize: js`state, slot, source`,
  merge: js`state, slot, source`,
  finalize: js`state, slot`,
};

const SUMMABLE_KINDS = ["int", "long", "bigint", "float", "double", "decimal"];

/** Throws a usage error if `combine` is not a valid combiner for `type`. */
export function compileAggregate(type: Type<unknown>, combine: unknown): AggregateFunction {
  if (combine instanceof CompiledCombiner) return combine.aggregate;
  const generator = new AggregateGenerator();
  return generator.compile(type.name, generator.generateAggregate(type, combine, js`value`, "combine"));
}

export class AggregateGenerator {
  readonly state = new SlotLayout(js`state`, js`slot`);
  readonly pending = new SlotLayout(js`pending`, js`pendingSlot`);

  compile(label: string, code: AggregateCode): AggregateFunction {
    return compileCode(
      label,
      js`{
        slotCount: ${this.state.slotCount},
        pendingSlotCount: ${this.pending.slotCount},
        code: ${bind(code, "code")},
        buffer(${PARAMETERS.buffer}) { ${code.buffer} },
        initialize(${PARAMETERS.initialize}) { ${code.initialize} },
        update(${PARAMETERS.update}) { ${code.update} },
        serialize(${PARAMETERS.serialize}) { ${code.serialize} },
        deserialize(${PARAMETERS.deserialize}) { ${code.deserialize} },
        merge(${PARAMETERS.merge}) { ${code.merge} },
        finalize: (${PARAMETERS.finalize}) => ${code.finalize},
      }`,
    );
  }

  /** Concatenates the statements of each method. */
  joinStates(
    buffers: readonly Code[],
    states: readonly Omit<AggregateCode, "buffer" | "finalize">[],
  ): Omit<AggregateCode, "finalize"> {
    const joinMethod = (method: keyof (typeof states)[number]) =>
      splitStatements(
        `${method}Fields`,
        states.map((state) => state[method]),
        PARAMETERS[method],
      );
    return {
      buffer: splitStatements("bufferFields", buffers, PARAMETERS.buffer),
      initialize: joinMethod("initialize"),
      update: joinMethod("update"),
      serialize: joinMethod("serialize"),
      deserialize: joinMethod("deserialize"),
      merge: joinMethod("merge"),
    };
  }

  /** `value` is the expression for the emitted value or field. `path` names `combine` in errors. */
  generateAggregate(type: Type<unknown>, combine: unknown, value: Code, path: string): AggregateCode {
    if (typeof combine === "function") {
      if (combine === sum) return this.generateSum(type, value, path);
      const input = this.pending.allocateValue(type, true);
      return { ...this.generatePairwise(type, combine, input.read), buffer: input.generateCreate(value) };
    }
    if (typeof combine === "object" && combine !== null && isComposite(type.descriptor) && !type.modifiers.isNullable)
      return this.generatePerField(type.descriptor, combine, value, path);
    throw createUsageError(
      `${path} must be a function such as sum, min, max, first or last, not ${formatValue(combine)}.`,
    );
  }

  private generatePerField(descriptor: CompositeDescriptor, combine: object, value: Code, path: string): AggregateCode {
    const unknownName = Object.keys(combine).find((name) => !descriptor.fields.some((field) => field.name === name));
    if (unknownName !== undefined)
      throw createUsageError(`${path} names ${formatValue(unknownName)}, which is not a field of the value.`);
    const fields = descriptor.fields.map((field) =>
      this.generateAggregate(
        field.type,
        getField(combine, field.name),
        generateFieldAccess(value, descriptor, field),
        `${path}.${field.name}`,
      ),
    );
    const code = this.joinStates(
      fields.map(({ buffer }) => buffer),
      fields,
    );
    return {
      ...code,
      buffer: js`${generateCompositeCheck(value, descriptor)} ${code.buffer}`,
      finalize: generateComposite(descriptor, (_, index) => fields[index]!.finalize, PARAMETERS.finalize),
    };
  }

  /** For every combiner but `sum`: the state is a value of `type`. `input` is the expression for the pending value. */
  private generatePairwise(type: Type<unknown>, combine: unknown, input: Code): Omit<AggregateCode, "buffer"> {
    const current = this.state.allocateValue(type, false);
    const result = combine === last ? js`later` : js`${generateCombiner(type, combine)}(${current.read}, later)`;
    const generateCombine = (later: Code) =>
      js`{ const later = ${later}; ${current.generateUpdate(result, js`later`)} }`;
    const partial = js`${bind(type.codec.readValue, "readValue")}(source)`;
    return {
      initialize: current.generateCreate(input),
      update: combine === first ? js`` : generateCombine(input),
      serialize: js`${bind(type.codec.writeValue, "writeValue")}(sink, ${current.read});`,
      deserialize: current.generateCreate(partial),
      merge: combine === first ? js`${partial};` : generateCombine(partial),
      finalize: generateCopy(type, current.read),
    };
  }

  private generateSum(type: Type<unknown>, value: Code, path: string): AggregateCode {
    const { descriptor } = type;
    if (!SUMMABLE_KINDS.includes(descriptor.kind)) {
      const hint = isComposite(descriptor) ? "Give a combiner for each field: { count: sum, top: max }." : undefined;
      throw createUsageError(`${path}: sum needs numbers, not ${type.name}.`, hint);
    }
    const isDouble = descriptor.kind === "double" || descriptor.kind === "float";
    const format = isDouble ? DOUBLE_SUM : INTEGER_SUM;
    const slot = this.state.allocateSlot(format.slotCount);
    const scaleFactor = descriptor.kind === "decimal" ? POWERS_OF_TEN[descriptor.scale]! : 1;

    // The additive identity of doubles is -0, because 0 + -0 is 0.
    let { clear, serialize, deserialize, merge } = generateSumState(format, slot, isDouble ? -0 : 0);
    let { buffer, update, hasInput } =
      descriptor.kind === "bigint"
        ? this.generateBigintTerm(type, value, slot)
        : this.generateNumberTerm(type, value, (term) => format.generateAdd(slot, generateUnits(term, scaleFactor)));
    let finalize = isDouble
      ? generateCopy(type.baseType, js`${bind(finalizeDoubleSum)}(state, ${slot})`)
      : js`${bind(finalizeIntegerSum)}(state, ${slot}, ${bind(type, "type")}, ${scaleFactor})`;
    if (type.modifiers.isNullable) {
      const hasValue = js`state.slots[${this.state.allocateSlot()}]`;
      clear = js`${clear} ${hasValue} = 0;`;
      update = js`if (${hasInput}) { ${hasValue} = 1; ${update} }`;
      serialize = js`${serialize} sink.writeByte(${hasValue});`;
      deserialize = js`${deserialize} ${hasValue} = source.readByte();`;
      merge = js`${merge} ${hasValue} |= source.readByte();`;
      finalize = js`(${hasValue} ? ${finalize} : null)`;
    }
    return {
      buffer,
      initialize: js`${clear} ${update}`,
      update,
      serialize,
      deserialize,
      merge,
      finalize,
    };
  }

  private generateNumberTerm(type: Type<unknown>, value: Code, generateAdd: (term: Code) => Code): TermCode {
    const { read, generateCreate } = this.pending.allocateValue(type, true);
    return { buffer: generateCreate(value), update: generateAdd(read), hasInput: js`${read} !== null` };
  }

  /** The pending slot has the term as a number, or NaN for null. Only one that is not exact is also kept on the heap. */
  private generateBigintTerm(type: Type<unknown>, value: Code, sumSlot: Code): TermCode {
    const slot = this.pending.allocateSlot();
    const rounded = js`pending.slots[${slot}]`;
    const isInexact = js`Math.abs(${rounded}) > ${Number.MAX_SAFE_INTEGER}`;
    return {
      buffer: js`{
        const term = ${generateCopy(type, value)};
        ${rounded} = typeof term === "number" ? term : term === null ? NaN : Number(term);
        if (${isInexact}) pending.create(${slot}, term);
      }`,
      update: js`if (${isInexact}) state.addOverflow(${sumSlot}, pending.get(${slot})); else ${INTEGER_SUM.generateAdd(sumSlot, rounded)}`,
      hasInput: js`!Number.isNaN(${rounded})`,
    };
  }
}

/** The statements that validate a term of a sum and that add it, and the expression that is false if it is null. */
interface TermCode extends Pick<AggregateCode, "buffer" | "update"> {
  readonly hasInput: Code;
}

/** The expression for the function that implements `combine`. */
function generateCombiner(type: Type<unknown>, combine: unknown): Code {
  if (combine === min) return isStoredInSlot(type) ? js`Math.min` : bind(createMinMax(type, -1), "min");
  if (combine === max) return isStoredInSlot(type) ? js`Math.max` : bind(createMinMax(type, 1), "max");
  return bind(combine, "combine");
}

function generateCopy({ codec, descriptor }: Type<unknown>, value: Code): Code {
  return js`${bind(codec.copy, `copy_${descriptor.kind}`)}(${value})`;
}

function isStoredInSlot({ descriptor, modifiers }: Type<unknown>): boolean {
  return NUMBER_KINDS.includes(descriptor.kind) && !modifiers.isNullable;
}

/** The code that accesses one value in a row of slots. Numbers are validated as they are written. */
interface SlotCode {
  readonly read: Code;
  readonly generateCreate: (value: Code) => Code;
  /** `value` is the result of combining the stored value with the variable `later`. */
  readonly generateUpdate: (value: Code, later: Code) => Code;
}

/** Assigns the slots of one row. A record gets slots for each field, so that its numbers need no heap object. */
class SlotLayout {
  slotCount = 0;
  /** The variable that holds the `AggregateState` or `PendingValues`. */
  private readonly storage: Code;
  /** The variable that holds the index of the row's first slot. */
  private readonly firstSlot: Code;

  constructor(storage: Code, firstSlot: Code) {
    this.storage = storage;
    this.firstSlot = firstSlot;
  }

  /** Returns the expression for the index of the new slot, or of the first of `count`. */
  allocateSlot(count = 1): Code {
    this.slotCount += count;
    return js`${this.firstSlot} + ${this.slotCount - count}`;
  }

  /** With `shouldCopy`, a heap value is validated and copied when it is created. */
  allocateValue(type: Type<unknown>, shouldCopy: boolean): SlotCode {
    const { storage } = this;
    if (isComposite(type.descriptor) && !type.modifiers.isNullable)
      return this.allocateFields(type.descriptor, shouldCopy);
    const slot = this.allocateSlot();
    if (isStoredInSlot(type)) {
      const generateWrite = (value: Code) => js`${storage}.slots[${slot}] = ${generateCopy(type, value)};`;
      return { read: js`${storage}.slots[${slot}]`, generateCreate: generateWrite, generateUpdate: generateWrite };
    }
    const normalize = createResultNormalizer(type);
    return {
      read: js`${storage}.get(${slot})`,
      generateCreate: (value) => js`${storage}.create(${slot}, ${shouldCopy ? generateCopy(type, value) : value});`,
      generateUpdate: (value, later) =>
        js`${storage}.set(${slot}, ${generateNormalize(normalize, value, later)}, ${later});`,
    };
  }

  private allocateFields(descriptor: CompositeDescriptor, shouldCopy: boolean): SlotCode {
    const row = js`${this.storage}, ${this.firstSlot}`;
    const fields = descriptor.fields.map((field) => this.allocateValue(field.type, shouldCopy));
    const record = createVariable("record");
    const laterRecord = createVariable("laterRecord");
    const generateWrite = (value: Code, parameters: Code, generateField: (code: SlotCode, field: Field) => Code) => {
      const statements = descriptor.fields.map((field, index) => generateField(fields[index]!, field));
      return js`const ${record} = ${value};
        ${generateCompositeCheck(record, descriptor)}
        ${splitStatements("writeFields", statements, js`${row}, ${parameters}`)}`;
    };
    const access = (object: Code, field: Field) => generateFieldAccess(object, descriptor, field);
    return {
      read: generateComposite(descriptor, (_, index) => fields[index]!.read, row),
      generateCreate: (value) =>
        js`{ ${generateWrite(value, record, (code, field) => code.generateCreate(access(record, field)))} }`,
      generateUpdate: (value, later) => js`{
        const ${laterRecord} = ${later} ?? [];
        ${generateWrite(value, js`${record}, ${laterRecord}`, (code, field) =>
          code.generateUpdate(access(record, field), access(laterRecord, field)),
        )}
      }`,
    };
  }
}

type ResultNormalizer = (result: unknown, later: unknown) => unknown;

/**
 * Rounds the result of a combine function as its type stores it, so that the next call gets the same value whether or not
 * a spill came between. To stay linear, it skips an array that has grown longer than its counterpart in `later`.
 */
function createResultNormalizer({ descriptor, modifiers, baseType }: Type<unknown>): ResultNormalizer | undefined {
  if (modifiers.isNullable) {
    const normalize = createResultNormalizer(baseType);
    return (result, later) => (result == null ? null : normalize ? normalize(result, later) : result);
  }
  if (descriptor.kind === "array") {
    const normalize = createResultNormalizer(descriptor.itemType);
    if (normalize === undefined) return undefined;
    return (result, later) =>
      Array.isArray(result) && Array.isArray(later) && result.length <= later.length
        ? result.map((item, index) => normalize(item, later[index]))
        : result;
  }
  if (!isComposite(descriptor))
    return descriptor.kind === "decimal" || descriptor.kind === "float" ? baseType.codec.copy : undefined;
  const generateField = (field: Field) =>
    generateNormalize(
      createResultNormalizer(field.type),
      generateFieldAccess(js`result`, descriptor, field),
      generateFieldAccess(js`later`, descriptor, field),
    );
  return compileCode(
    baseType.name,
    js`function normalizeResult(result, later) {
      ${generateCompositeCheck(js`result`, descriptor)}
      later ??= [];
      return ${generateComposite(descriptor, generateField, js`result, later`)};
    }`,
  );
}

function generateNormalize(normalize: ResultNormalizer | undefined, result: Code, later: Code): Code {
  return normalize ? js`${bind(normalize, "normalize")}(${result}, ${later})` : result;
}
