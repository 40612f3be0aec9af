// The key of a join: one type in which the columns of both sides compare by value, and the check that they can match.
import { bind, type Code, createVariable, joinCode, js } from "../../codegen/code.ts";
import type { Context } from "../../plan/callbacks.ts";
import { INTERNAL_COUNTER_PREFIX } from "../../tasks/counters.ts";
import { dynamicComparisonType } from "../../types/dynamic.ts";
import { t } from "../../types/t.ts";
import { isNumeric, type Type } from "../../types/type.ts";
import { createJobError, createUsageError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import type { LogicalNode } from "../logical-plan.ts";
import { assertColumn, generateColumn } from "../planner/expressions.ts";
import type { PlanContext, RowOperator } from "../planner/physical-plan.ts";

export const LEFT = 0;
export const RIGHT = 1;
/** An index in the `inputs` of a join. */
export type JoinSide = typeof LEFT | typeof RIGHT;
export const SIDES = [LEFT, RIGHT] as const;
export const SIDE_NAMES = ["left", "right"] as const;

/** Values of different kinds are never equal. A set of kinds is a mask, with a bit for each index. */
const KIND_NAMES = ["numbers", "text", "booleans", "Dates", "objects"];
const [NUMBER, TEXT, BOOLEAN, DATE, OBJECT] = [1, 2, 4, 8, 16];

interface KeyColumn {
  readonly name: string;
  readonly type: Type<unknown> | undefined;
  /** Undefined if only the values show it. */
  readonly kind: number | undefined;
}

type ColumnPair = readonly [left: KeyColumn, right: KeyColumn];

export class JoinKey {
  /** It is never null. With several columns, it is a tuple. */
  readonly type: Type<unknown>;
  private readonly pairs: readonly ColumnPair[];
  private readonly columnTypes: readonly Type<unknown>[];

  /** Throws if a column does not exist, or if the types of a pair show that it cannot match. */
  constructor({ inputs, leftColumns, rightColumns }: LogicalNode<"join">, context: PlanContext) {
    const getColumn = (side: JoinSide, name: string): KeyColumn => {
      const schema = context.getSchema(inputs[side]!);
      assertColumn(schema, name, `The ${SIDE_NAMES[side]} side of join`);
      const type = schema.columns?.get(name)?.baseType;
      return { name, type, kind: type && getTypeKind(type) };
    };
    this.pairs = leftColumns.map((name, index) => [getColumn(LEFT, name), getColumn(RIGHT, rightColumns[index]!)]);
    for (const pair of this.pairs) assertComparable(pair, pair[LEFT].kind ?? 0, pair[RIGHT].kind ?? 0);
    this.columnTypes = this.pairs.map(getCommonType);
    this.type = this.pairs.length === 1 ? this.columnTypes[0]! : t.tuple(...this.columnTypes);
  }

  /** Statements that declare `key` for the variable `row`. It is null if any of its columns is null or absent. */
  generateDeclaration(key: Code, row: Code, side: JoinSide): Code {
    const values = this.pairs.map(() => createVariable("keyColumn"));
    const hasNull = joinCode(
      values.map((value) => js`${value} == null`),
      " || ",
    );
    const singleValue = this.type === dynamicComparisonType ? js`${bind(narrowBigint)}(${values[0]})` : values[0];
    return js`${values.map((value, index) => js`const ${value} = ${generateColumn(row, this.pairs[index]![side].name)};`)}
      const ${key} = ${hasNull} ? null : ${values.length === 1 ? singleValue : js`[${joinCode(values)}]`};`;
  }

  hasUntypedColumn(side: JoinSide): boolean {
    return this.pairs.some((pair) => pair[side].kind === undefined);
  }

  /** The join columns of `side` that cannot be a `TextSlice`. */
  getInspectedColumns(side: JoinSide): Set<string> {
    return new Set(this.pairs.filter((_, index) => this.columnTypes[index] !== t.text).map((pair) => pair[side].name));
  }

  /**
   * The operator that finds the kinds of value in the untyped join columns of `side`, if it has any. A task sees only
   * some rows of one side, so the kinds go to the driver as counters. `joinId` is unique within the plan.
   */
  createKindOperator(side: JoinSide, joinId: number): RowOperator | undefined {
    const indexes = [...this.pairs.keys()].filter((index) => this.pairs[index]![side].kind === undefined);
    if (indexes.length === 0) return undefined;
    const getCounterName = (columnSide: JoinSide, index: number, bit: number) =>
      `${INTERNAL_COUNTER_PREFIX}join ${joinId} ${SIDE_NAMES[columnSide]} ${index} ${KIND_NAMES[bit]}`;
    const countKinds = (masks: Int32Array, ctx: Context) => {
      for (const index of indexes)
        for (const bit of KIND_NAMES.keys())
          if (masks[index]! & (1 << bit)) ctx.count(getCounterName(side, index, bit));
    };
    const generateUpdate = (row: Code, state: Code, index: number) =>
      js`${state}[${index}] |= ${bind(getValueKind)}(${generateColumn(row, this.pairs[index]![side].name)});`;
    return {
      description: "",
      isFusable: true,
      inspectedColumns: new Set(indexes.map((index) => this.pairs[index]![side].name)),
      createState: () => new Int32Array(this.pairs.length),
      generateCode: (input, consume, state) =>
        js`if (typeof ${input.row} !== "object" || ${input.row} === null) ${bind(rejectRow)}(${input.row}, ${side});
          ${indexes.map((index) => generateUpdate(input.row, state, index))}
          ${consume(input)}`,
      generateFlush: (_consume, state) => js`${bind(countKinds, "countKinds")}(${state}, ctx);`,
      validateCounters: (counters) => {
        const getKinds = (columnSide: JoinSide, index: number) =>
          this.pairs[index]![columnSide].kind ??
          KIND_NAMES.reduce((mask, _, bit) => mask | (+counters.has(getCounterName(columnSide, index, bit)) << bit), 0);
        for (const index of indexes)
          assertComparable(this.pairs[index]!, getKinds(LEFT, index), getKinds(RIGHT, index));
      },
    };
  }
}

function getTypeKind({ descriptor }: Type<unknown>): number | undefined {
  const { kind } = descriptor;
  if (isNumeric(descriptor) || kind === "timestamp") return NUMBER;
  if (kind === "text" || kind === "file" || kind === "date") return TEXT;
  if (kind === "json" || kind === "none") return undefined;
  return kind === "boolean" ? BOOLEAN : OBJECT;
}

/** 0 for null. */
function getValueKind(value: unknown): number {
  if (typeof value === "number" || typeof value === "bigint") return NUMBER;
  if (typeof value === "string") return TEXT;
  if (value === null || value === undefined) return 0;
  return typeof value === "boolean" ? BOOLEAN : value instanceof Date ? DATE : OBJECT;
}

/** The narrowest type that holds every value of both columns exactly. */
function getCommonType(pair: ColumnPair): Type<unknown> {
  const areAll = (...kinds: string[]) => pair.every(({ type }) => type && kinds.includes(type.descriptor.kind));
  if (areAll("int")) return t.int;
  if (areAll("int", "long", "timestamp")) return t.long;
  if (areAll("int", "long", "timestamp", "float", "double", "decimal")) return t.double;
  return pair.every(({ kind }) => kind === TEXT) ? t.text : dynamicComparisonType;
}

/** A hash table has a separate representation for 32-bit integers, so a bigint must become the equal number. */
function narrowBigint(value: unknown): unknown {
  return typeof value === "bigint" && BigInt.asIntN(32, value) === value ? Number(value) : value;
}

/** Throws if both columns have values, but no kind in common. */
function assertComparable([left, right]: ColumnPair, leftKinds: number, rightKinds: number): void {
  if (leftKinds === 0 || rightKinds === 0 || (leftKinds & rightKinds) !== 0) return;
  const describeColumn = ({ name }: KeyColumn, side: JoinSide, kinds: number) =>
    `the ${SIDE_NAMES[side]} column ${formatValue(name)} has ${KIND_NAMES.filter((_, bit) => kinds & (1 << bit)).join(" and ")}`;
  throw createUsageError(
    `join can match no rows: ${describeColumn(left, LEFT, leftKinds)}, but ${describeColumn(right, RIGHT, rightKinds)}.`,
    "Convert one of them in a map before the join, as with Number() or String(), or read it with a matching type.",
  );
}

function rejectRow(row: unknown, side: JoinSide): never {
  throw createJobError(
    `The rows of a join must be objects, but its ${SIDE_NAMES[side]} side has the row ${formatValue(row)}.`,
    "Give the value a column name first, as in map((id) => ({ id })).",
  );
}
