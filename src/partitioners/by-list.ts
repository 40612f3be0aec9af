import { bind, type Code, joinCode, js, literal } from "../codegen/code.ts";
import { compileCode } from "../codegen/compile.ts";
import { TypeMismatchError } from "../types/codec.ts";
import { createNormalizer, getScalarTypes } from "../types/normalize.ts";
import { t } from "../types/t.ts";
import { isPlainObject, type Type } from "../types/type.ts";
import { createUsageError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import {
  definePartitioner,
  type Partitioner,
  type PartitionerContext,
  type Selector,
  validateSelector,
} from "./partitioner.ts";

/** For up to this many strings, comparing with each is faster than a hash lookup. */
const MAX_COMPARED_ENTRIES = 6;

/**
 * List partitioning: the key `values[i]` goes to partition `i`, and all other keys to one last partition. It sets the
 * default of `reducers` to `values.length + 1`.
 */
export function byList<Key, Value>(values: readonly NoInfer<Key>[]): Partitioner<Key, Value>;
/** List partitioning by the result of `select`, which is compared with `values` by content. */
export function byList<Key, Value, Selected>(
  values: readonly NoInfer<Selected>[],
  select: Selector<Key, Value, Selected>,
): Partitioner<Key, Value>;
export function byList(values: readonly unknown[], select?: Selector<unknown, unknown>): Partitioner<unknown, unknown> {
  if (!Array.isArray(values)) throw createUsageError(`byList's values must be an array, not ${formatValue(values)}.`);
  validateSelector(select, "byList");
  const compileForJob = ({ key, value }: PartitionerContext) =>
    select
      ? compilePartitioner(values, select, [key, value].flatMap(getScalarTypes))
      : compilePartitioner(values.map(createEntryNormalizer(key)), undefined, []);
  return definePartitioner(
    {
      name: `byList(${formatValue(values)}${select ? ", select" : ""})`,
      kind: "list",
      userFunction: select ?? ((key) => key),
      impliedReducers: values.length + 1,
      validate: (context) => void compileForJob(context),
      createPartitionFunction: (context) => ({ by: "pair", getPartition: compileForJob(context) }),
    },
    // For direct calls from a custom partitioner, where the job's types are unknown.
    compilePartitioner(values, select, [t.float]),
  );
}

/** An entry that is not a valid key could never match, so it is an error. */
function createEntryNormalizer(keyType: Type<unknown>): (entry: unknown) => unknown {
  const normalize = createNormalizer(keyType, "key");
  return (entry) => {
    try {
      const key = keyType.codec.copy(entry);
      return normalize ? normalize(key) : key;
    } catch (error) {
      if (!(error instanceof TypeMismatchError)) throw error;
      throw createUsageError(
        `byList lists ${formatValue(entry)}, which is not a key of type ${keyType.name}: ${error.message}.`,
        "List keys as map emits them, or pass a function that selects what to compare: byList(values, (key, value) => …).",
      );
    }
  };
}

/** `sourceTypes` are the scalar types that a selected value may come from. */
function compilePartitioner(
  entries: readonly unknown[],
  select: Selector<unknown, unknown> | undefined,
  sourceTypes: readonly Type<unknown>[],
): Partitioner<unknown, unknown> {
  const index = new EntryIndex(entries, sourceTypes);
  const isShort = entries.length <= MAX_COMPARED_ENTRIES && entries.every((entry) => typeof entry === "string");
  return compileCode(
    "byList",
    js`function getPartition(key, value) {
      const selected = ${select ? js`${bind(select, "select")}(key, value)` : js`key`};
      return ${isShort ? generateComparisons(entries) : js`${bind(index, "entryIndex")}.getPartition(selected)`};
    }`,
  );
}

/** The expression is branchless, because the branch predictor cannot predict which entry matches. */
function generateComparisons(entries: readonly string[]): Code {
  const { length } = entries;
  const terms = entries.map((entry, index) => js`(${length - index} & 0 - +(selected === ${literal(entry)}))`);
  return js`${length} - (${joinCode([js`0`, ...terms], " + ")})`;
}

/** Finds an entry by content: undefined equals null, -0 equals 0, and the order of an object's fields is ignored. */
class EntryIndex {
  private readonly primitives = new Map<unknown, number>();
  /** By serialized content. */
  private readonly objects = new Map<unknown, number>();
  /** Maps the normalized form of each listed number to that number, so that the entry 0.1 matches a `t.float` field. */
  private readonly listedNumbers = new Map<unknown, number>();
  private readonly entryCount: number;

  constructor(entries: readonly unknown[], sourceTypes: readonly Type<unknown>[]) {
    this.entryCount = entries.length;
    const numbers = entries.flatMap(getNumbers);
    const roundingTypes = new Set(
      sourceTypes.filter(({ descriptor }) => ["float", "decimal"].includes(descriptor.kind)),
    );
    for (const number of numbers) this.listedNumbers.set(number, number);
    for (const number of numbers.filter((number) => !Number.isSafeInteger(number)))
      for (const type of roundingTypes) this.listedNumbers.getOrInsert(roundIfValid(type, number), number);

    for (const [partition, entry] of entries.entries()) {
      if (this.getPartition(entry) < partition) throw createUsageError(`byList lists ${formatValue(entry)} twice.`);
      if (isObject(entry)) this.objects.set(this.serialize(entry), partition);
      else this.primitives.set(entry ?? null, partition);
    }
  }

  getPartition(value: unknown): number {
    if (isObject(value)) return this.objects.get(this.serialize(value)) ?? this.entryCount;
    return this.primitives.get(value ?? null) ?? this.primitives.get(this.listedNumbers.get(value)) ?? this.entryCount;
  }

  private serialize(value: unknown): string {
    if (typeof value === "string") return JSON.stringify(value);
    if (typeof value === "bigint") return `${value}n`;
    if (!isObject(value)) return String(this.listedNumbers.get(value) ?? value ?? null);
    if (Array.isArray(value) || value instanceof Uint8Array)
      return `[${Array.from(value, (item) => this.serialize(item))}]`;
    // A Date, a Temporal.Instant or a t.row has no enumerable content.
    if (!isPlainObject(value) || typeof value.toJSON === "function") return `<${JSON.stringify(value)}>`;
    const names = Object.keys(value).sort();
    return `{${names.map((name) => `${JSON.stringify(name)}:${this.serialize(value[name])}`)}}`;
  }
}

function isObject(value: unknown): value is object {
  return typeof value === "object" && value !== null;
}

function getNumbers(value: unknown): number[] {
  if (typeof value === "number") return [value];
  return Array.isArray(value) || isPlainObject(value) ? Object.values(value).flatMap(getNumbers) : [];
}

function roundIfValid({ codec }: Type<unknown>, number: number): unknown {
  try {
    return codec.copy(number);
  } catch {
    return number;
  }
}
