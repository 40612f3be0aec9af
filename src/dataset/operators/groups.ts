// `distinct`, `top` and `mapGroups`: a shuffle by the group's key, in which a group is a stream of rows.
import { bind, type Code, createVariable, js } from "../../codegen/code.ts";
import { compileCode } from "../../codegen/compile.ts";
import { rejectArrayMembers } from "../../tasks/group-reader.ts";
import { generateCompositeLiteral } from "../../types/composite-code.ts";
import { dynamicRowType } from "../../types/dynamic.ts";
import { createJobError } from "../../util/errors.ts";
import { pluralize } from "../../util/formatting.ts";
import type { Expression, LogicalNode, RowSchema } from "../logical-plan.ts";
import { describeExpression, getReadColumns, inferExpressionType } from "../planner/expressions.ts";
import { getGroupRowColumns } from "../planner/group-columns.ts";
import { describeOrder, type GroupKeyPlan, getGroupKeyType, planGroupKey, planSortKey } from "../planner/keys.ts";
import { createReduceStream, type OperatorRule, type PlanContext, unionColumns } from "../planner/physical-plan.ts";
import { assertIterable } from "./row-operators.ts";
import { createRowShuffle, planRowShuffle, type RowShuffleOptions, type ShuffleKey } from "./row-shuffle.ts";

/** The kinds of type whose key decodes to the very same value. That of a double does not keep -0. */
const EXACT_KEY_KINDS = ["int", "long", "bigint", "decimal", "boolean", "text", "date", "timestamp"];

type GroupNode = LogicalNode<"top" | "mapGroups">;

export const distinctRule: OperatorRule<"distinct"> = {
  async inferSchema({ inputs, expressions }, context) {
    const schema = context.getSchema(inputs[0]!);
    for (const expression of expressions) await inferExpressionType(schema, expression, "distinct");
    return schema;
  },
  getInputColumns: async ({ expressions }, required) => [
    expressions.length === 0 ? "all" : unionColumns(required, await getReadColumns(...expressions)),
  ],
  needsInputIds: (_node, needsId) => needsId,
  async plan(node, context) {
    const { expressions, inputs } = node;
    return planRowShuffle(node, context, {
      name: "distinct",
      notes: [`distinct by ${expressions.map(describeExpression).join(", ") || "entire rows"}`],
      stream: await context.planMapStream(inputs[0]!),
      key: await planDistinctKey(expressions, context.getSchema(node)),
      maxRowsPerKey: 1,
      job: { reducers: context.getPartitionCount(node) },
    });
  },
};

async function planDistinctKey(expressions: readonly Expression[], schema: RowSchema): Promise<ShuffleKey> {
  const { columns, rowType } = schema;
  if (expressions.length > 0) return planKey(expressions, schema);
  if (columns) return planKey([...columns.keys()], schema);
  const isTyped = rowType !== undefined && rowType.descriptor.kind !== "json";
  return {
    type: isTyped ? getGroupKeyType(rowType) : dynamicRowType,
    generateKey: (row) => row,
    acceptsSlice: () => false,
  };
}

async function planKey(expressions: readonly Expression[], schema: RowSchema): Promise<ShuffleKey & GroupKeyPlan> {
  const key = await planGroupKey(
    expressions.map((expression) => ({ name: "", expression })),
    schema,
  );
  const exactColumns = new Map<string, (key: Code) => Code>();
  for (const [index, column] of expressions.entries())
    if (typeof column === "string" && EXACT_KEY_KINDS.includes(schema.columns?.get(column)?.descriptor.kind ?? ""))
      exactColumns.set(column, (variable) => key.generateColumn(variable, index));
  return { ...key, exactColumns };
}

function listExpressions({ keys, order }: GroupNode): Expression[] {
  return [...keys, ...order].map(({ expression }) => expression);
}

async function checkColumns({ kind, inputs, keys, order }: GroupNode, context: PlanContext): Promise<RowSchema> {
  const schema = context.getSchema(inputs[0]!);
  for (const { expression } of keys) await inferExpressionType(schema, expression, "groupBy");
  for (const { expression } of order) await inferExpressionType(schema, expression, kind);
  return schema;
}

/** `action` says what is done with each group, for `explain`. */
async function planGroups(node: GroupNode, context: PlanContext, action: string) {
  const { kind, inputs, keys, order } = node;
  const schema = context.getSchema(inputs[0]!);
  const expressions = keys.map(({ expression }) => expression);
  const orderText = order.length > 0 ? `, sorted by ${describeOrder(order)}` : "";
  return {
    name: kind,
    notes: [`group by ${expressions.map(describeExpression).join(", ")}${orderText}`, action],
    stream: await context.planMapStream(inputs[0]!),
    key: await planKey(expressions, schema),
    order: order.length > 0 ? await planSortKey(order, schema) : undefined,
    job: { reducers: context.getPartitionCount(node) },
  } satisfies RowShuffleOptions;
}

export const topRule: OperatorRule<"top"> = {
  inferSchema: checkColumns,
  getInputColumns: async (node, required) => [unionColumns(required, await getReadColumns(...listExpressions(node)))],
  needsInputIds: (_node, needsId) => needsId,
  async plan(node, context) {
    const options = await planGroups(node, context, `top ${pluralize(node.count, "row")} of each group`);
    return planRowShuffle(node, context, { ...options, maxRowsPerKey: node.count });
  },
};

export const mapGroupsRule: OperatorRule<"mapGroups"> = {
  async inferSchema(node, context) {
    await checkColumns(node, context);
    return {};
  },
  getInputColumns: async (node) => [
    unionColumns(await getGroupRowColumns(node.callback), await getReadColumns(...listExpressions(node))),
  ],
  async plan(node, context) {
    const { callback, keys, inputs } = node;
    const action = `mapGroups ${describeExpression(callback)}`;
    const options = await planGroups(node, context, action);
    const columns = await getGroupRowColumns(callback);
    const shuffle = createRowShuffle(inputs[0]!, { columns, storesId: false }, context, options);
    const [keyVariable, value] = [createVariable("key"), createVariable("value")];
    const toRow = compileCode<RowDecoder>(
      action,
      js`(${keyVariable}, ${value}) => ${shuffle.generateRow(keyVariable, value)}`,
    );
    const keyObject = generateCompositeLiteral({ kind: "record", fields: keys }, (_, index) =>
      options.key.generateColumn(js`key`, index),
    );
    const generateCode = (consume: (row: Code) => Code) => {
      const [cursor, results, row] = [createVariable("cursor"), createVariable("results"), createVariable("row")];
      return js`const ${cursor} = new ${bind(GroupCursor)}(key, values, ${bind(toRow, "toRow")});
        const ${results} = ${bind(callback, "callback")}(${keyObject}, new ${bind(GroupRows)}(${cursor}));
        if (!Array.isArray(${results})) ${bind(assertIterable)}(${results}, "mapGroups");
        for (const ${row} of ${results}) { ${consume(row)} }
        ${cursor}.isClosed = true;`;
    };
    return createReduceStream({ ...shuffle, job: { ...shuffle.job, isKeyUnused: false }, reducer: { generateCode } });
  },
};

type RowDecoder = (key: unknown, value: unknown) => unknown;

/** Has the array members that an iterator lacks, as errors: `rows.length > 1` would otherwise be silently false. */
abstract class NonArrayIterator extends Iterator<unknown> {}

rejectArrayMembers(NonArrayIterator.prototype, "rows", ["length"]);

/**
 * The `rows` of a `mapGroups` callback. A loop or an iterator helper takes the remaining rows, and a second one is an
 * error, where an ordinary iterator would silently be empty.
 */
class GroupRows extends NonArrayIterator {
  readonly #cursor: GroupCursor;
  #isTaken = false;

  constructor(cursor: GroupCursor) {
    super();
    this.#cursor = cursor;
  }

  next(): IteratorResult<unknown> {
    return this.#cursor.next();
  }

  override [Symbol.iterator](): GroupCursor {
    if (this.#isTaken) throw createConsumedRowsError("can be iterated only once");
    this.#isTaken = true;
    return this.#cursor;
  }

  toJSON(): never {
    throw createConsumedRowsError("are not an array");
  }
}

for (const name of Object.getOwnPropertyNames(Iterator.prototype).filter((each) => each !== "constructor"))
  Object.defineProperty(GroupRows.prototype, name, {
    value(this: GroupRows, ...parameters: unknown[]) {
      return Reflect.apply(Reflect.get(Iterator.prototype, name), this[Symbol.iterator](), parameters);
    },
  });

class GroupCursor extends Iterator<unknown> {
  isClosed = false;
  readonly #key: unknown;
  readonly #values: Iterator<unknown>;
  readonly #toRow: RowDecoder;

  constructor(key: unknown, values: Iterator<unknown>, toRow: RowDecoder) {
    super();
    this.#key = key;
    this.#values = values;
    this.#toRow = toRow;
  }

  next(): IteratorResult<unknown> {
    if (this.isClosed) throw createConsumedRowsError("were read after the callback had finished with their group");
    const { done, value } = this.#values.next();
    const toRow = this.#toRow;
    // With a single object literal, V8's escape analysis removes the allocation.
    return { done, value: done ? undefined : toRow(this.#key, value) } as IteratorResult<unknown>;
  }
}

function createConsumedRowsError(reason: string): Error {
  return createJobError(
    `The rows of mapGroups ${reason}.`,
    "They are a stream. If a group fits in memory, copy it first: const list = rows.toArray().",
  );
}
