// `partitionBy`: a shuffle with the user's partitioner, whose partitions become the output's files.
import { type Code, js } from "../../codegen/code.ts";
import { byColumn } from "../../partitioners/by-column.ts";
import { byHash } from "../../partitioners/by-hash.ts";
import { getPartitionerSpec, type PartitionerSpec } from "../../partitioners/partitioner.ts";
import { analyzeParameter, ENTIRE_VALUE } from "../../planner/analysis/escape-analysis.ts";
import { dynamicType } from "../../types/dynamic.ts";
import { getField, isPlainObject } from "../../types/type.ts";
import { createUsageError } from "../../util/errors.ts";
import type { LogicalNode, RowSchema } from "../logical-plan.ts";
import { describeExpression, generateExpression, getReadColumns, inferExpressionType } from "../planner/expressions.ts";
import {
  type ColumnSet,
  createReduceStream,
  type OperatorRule,
  type PairSink,
  unionColumns,
} from "../planner/physical-plan.ts";
import { getRowEncoding } from "../planner/row-encoding.ts";
import { planRowShuffle } from "./row-shuffle.ts";

export const partitionRule: OperatorRule<"partition"> = {
  async inferSchema({ inputs, expression }, context) {
    const schema = context.getSchema(inputs[0]!);
    await inferExpressionType(schema, expression, "partitionBy");
    return schema;
  },
  getInputColumns: async (node, required) => [
    unionColumns(required, await getReadColumns(node.expression), await getPartitionerColumns(node)),
  ],
  needsInputIds: (node, needsId) => needsId && isSampled(node),
  async plan(node, context) {
    const { expression } = node;
    const input = node.inputs[0]!;
    const schema = context.getSchema(input);
    const partitioner = resolvePartitioner(node, schema);
    const reducers =
      node.count ?? partitioner.impliedReducers ?? (partitioner.column && context.getPartitionCount(input));
    if (!reducers)
      throw createUsageError(
        "partitionBy needs the number of partitions for this partitioner.",
        "Pass it as the third argument: partitionBy(key, partitioner, count).",
      );
    const stream = await context.planMapStream(input);
    const key = (await inferExpressionType(schema, expression, "partitionBy")) ?? dynamicType;
    const generateKey = (row: Code) => js`${generateExpression(row, expression)} ?? null`;
    const description = {
      name: "partitionBy",
      notes: [`partition by ${describeExpression(expression)} with ${partitioner.name}`],
    };
    const job = { partitioner, reducers, hasUserPartitions: true };
    if (context.getRequirement(node).needsId && isSampled(node)) {
      const shuffleKey = { type: key, generateKey, acceptsSlice: () => false };
      return planRowShuffle(node, context, { ...description, stream, key: shuffleKey, job });
    }
    const columns = unionColumns(context.getRequirement(node).columns, await getPartitionerColumns(node));
    const encoding = getRowEncoding(schema, columns);
    // Only `byHash()` is certain to read the key in its encoded form.
    const isKeyEncoded = typeof expression === "string" && partitioner.kind === "hash";
    const inspectedColumns = unionColumns(
      isKeyEncoded ? new Set() : await getReadColumns(expression),
      await getPartitionerColumns(node),
    );
    const sink: PairSink = {
      generateCode: ({ row }, emit) => emit(generateKey(row), encoding.generateValue(row)),
      acceptsSlice: (column) =>
        inspectedColumns !== "all" && !inspectedColumns.has(column) && encoding.acceptsSlice(column),
    };
    return createReduceStream({
      ...description,
      inputs: [{ stream, sink }],
      job: { ...job, key, value: encoding.type },
    });
  },
};

/**
 * Sampled boundaries depend on the size of the stored rows, and so on the columns that an action needs. A position in such
 * a partition is therefore no stable row id, and the rows keep the ids of the input.
 */
function isSampled({ partitioner }: LogicalNode<"partition">): boolean {
  return partitioner !== undefined && getPartitionerSpec(partitioner).planKeyRanges !== undefined;
}

function resolvePartitioner(
  { expression, partitioner, count }: LogicalNode<"partition">,
  schema: RowSchema,
): PartitionerSpec {
  if (partitioner === undefined) {
    const column = typeof expression === "string" ? expression : "key";
    return getPartitionerSpec(count === undefined ? byColumn(column, (key) => toDirectoryValue(key)) : byHash());
  }
  const spec = getPartitionerSpec(partitioner);
  const { column } = spec;
  if (column === undefined || spec.userFunction || schema.columns) return spec;
  // `byColumn` looks its column up in the value's type, and these rows have none.
  const selectColumn = (key: unknown, row: unknown) =>
    toDirectoryValue(isPlainObject(row) && Object.hasOwn(row, column) ? getField(row, column) : key);
  return getPartitionerSpec(byColumn(column, selectColumn));
}

function toDirectoryValue(value: unknown): string | null {
  return value instanceof Date ? value.toJSON() : ((value ?? null) as string | null);
}

/** The columns that the partitioner reads from its second argument. */
async function getPartitionerColumns({ partitioner }: LogicalNode<"partition">): Promise<ColumnSet> {
  const { userFunction, column } = partitioner ? getPartitionerSpec(partitioner) : ({} as PartitionerSpec);
  if (userFunction === undefined) return column === undefined ? new Set() : "all";
  const { reads } = await analyzeParameter(userFunction, 1);
  return reads.has(ENTIRE_VALUE) ? "all" : (reads as ReadonlySet<string>);
}
