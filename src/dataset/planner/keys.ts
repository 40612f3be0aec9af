// Chooses the types of shuffle keys, and generates the code that computes a key from a row. A typed column keeps its own
// codec if that has the semantics of `Dataset`; any other value is dynamic.
import { bind, type Code, joinCode, js } from "../../codegen/code.ts";
import { compileCode } from "../../codegen/compile.ts";
import type { Codec } from "../../types/codec.ts";
import { dynamicComparisonType, dynamicType } from "../../types/dynamic.ts";
import { getScalarTypes } from "../../types/normalize.ts";
import { t } from "../../types/t.ts";
import { internType, isComposite, Type } from "../../types/type.ts";
import type { Expression, NamedExpression, RowSchema, SortKey } from "../logical-plan.ts";
import {
  analyzeProjection,
  describeExpression,
  generateExpression,
  getReadColumns,
  inferExpressionType,
} from "./expressions.ts";

export interface KeyPlan {
  /** `t.none` for no expression, the type of a single one, or else a tuple. */
  readonly type: Type<unknown>;
  /** An expression of `type`, for the variable `row`. It calls each callback once. */
  generateKey(row: Code): Code;
  /** True if the key works with a `TextSlice` in `column`, which includes a column that it does not read. */
  acceptsSlice(column: string): boolean;
  /** True if the key works with a row that is itself a `TextSlice`. */
  readonly acceptsRowSlice?: boolean;
}

export interface GroupKeyPlan extends KeyPlan {
  /** The value of `keys[index]`, from the variable `key`, which a reducer has decoded. */
  generateColumn(key: Code, index: number): Code;
  /** The type of each key's value, if it is known. */
  readonly columns: Map<string, Type<unknown> | undefined>;
}

/** A key that is equal for the rows of one group. Undefined is null, and `1`, `1n` and `"1"` differ. */
export async function planGroupKey(
  keys: readonly NamedExpression[],
  schema: RowSchema,
  methodName = "groupBy",
): Promise<GroupKeyPlan> {
  const expressions = keys.map(({ expression }) => expression);
  const types = await inferTypes(expressions, schema, methodName);
  return {
    ...(await createKeyPlan(expressions, types.map(getGroupKeyType))),
    generateColumn: (key, index) => (keys.length === 1 ? key : js`${key}[${index}]`),
    columns: new Map(keys.map(({ name }, index) => [name, types[index]])),
  };
}

/** A key whose bytes sort in `order`, with nulls last in both directions. `1` and `1n` tie. */
export async function planSortKey(
  order: readonly SortKey[],
  schema: RowSchema,
  methodName = "sortBy",
): Promise<KeyPlan> {
  const expressions = order.map(({ expression }) => expression);
  const types = await inferTypes(expressions, schema, methodName);
  return createKeyPlan(
    expressions,
    types.map((type, index) => getSortKeyType(type, order[index]!.isDescending)),
  );
}

/** For `explain`. */
export function describeOrder(order: readonly SortKey[]): string {
  return order
    .map(({ expression, isDescending }) => `${describeExpression(expression)}${isDescending ? " descending" : ""}`)
    .join(", ");
}

async function inferTypes(expressions: readonly Expression[], schema: RowSchema, methodName: string) {
  const types = [];
  for (const expression of expressions) types.push(await inferExpressionType(schema, expression, methodName));
  return types;
}

async function createKeyPlan(expressions: readonly Expression[], types: readonly Type<unknown>[]): Promise<KeyPlan> {
  // A callback that only returns its text row, or a text column, passes a slice through.
  const inspectingCallbacks = [];
  for (const [index, expression] of expressions.entries()) {
    if (typeof expression === "string") continue;
    if (types[index]!.descriptor.kind !== "text" || !(await analyzeProjection(expression)))
      inspectingCallbacks.push(expression);
  }
  const inspectedColumns = await getReadColumns(...inspectingCallbacks);
  return {
    type: types.length > 1 ? t.tuple(...types) : (types[0] ?? t.none),
    generateKey(row) {
      const values = expressions.map((expression) => generateExpression(row, expression));
      return values.length > 1 ? js`[${joinCode(values)}]` : (values[0] ?? js`null`);
    },
    acceptsSlice: (column) => inspectedColumns !== "all" && !inspectedColumns.has(column),
    acceptsRowSlice: inspectingCallbacks.length === 0,
  };
}

/** `type` without modifiers. A date has the key of its text, and needs no second validation. */
function getBaseType(type: Type<unknown>): Type<unknown> {
  return type.descriptor.kind === "date" ? t.text : type.baseType;
}

export function getGroupKeyType(type: Type<unknown> | undefined): Type<unknown> {
  if (type === undefined || getScalarTypes(type).some(({ descriptor }) => descriptor.kind === "json"))
    return dynamicType;
  return type.modifiers.isNullable ? getBaseType(type).optional() : getBaseType(type);
}

/** The key of `t.json()` sorts as text, and that of a nested type has its own rules for nulls and field order. */
function getSortKeyType(type: Type<unknown> | undefined, isDescending: boolean): Type<unknown> {
  if (type === undefined || isComposite(type.descriptor) || ["json", "array"].includes(type.descriptor.kind))
    return isDescending ? createNullsLastType(dynamicComparisonType.desc()) : dynamicComparisonType;
  const directedType = isDescending ? getBaseType(type).desc() : getBaseType(type);
  return type.modifiers.isNullable ? createNullsLastType(directedType) : directedType;
}

/** Like `type.optional()`, but the key of null sorts last. */
function createNullsLastType(type: Type<unknown>): Type<unknown> {
  const name = `${type.name}.nullsLast()`;
  return internType(name, () => {
    const { writeKey, readKey, hashKey } = type.codec;
    const keyCodec = compileCode<Codec<unknown>>(
      name,
      js`{
        writeKey(sink, value) {
          sink.writeByte(value == null ? 1 : 0);
          if (value != null) ${bind(writeKey, "writeKey")}(sink, value);
        },
        readKey: (source) => source.readByte() === 1 ? null : ${bind(readKey, "readKey")}(source),
        hashKey: (source) => source.readByte() === 1 ? 0 : ${bind(hashKey, "hashKey")}(source),
      }`,
    );
    return new Type(
      name,
      type.descriptor,
      { ...type.optional().codec, ...keyCodec },
      { isNullable: true },
      type.baseType,
    );
  });
}
