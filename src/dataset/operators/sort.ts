// `sortBy`, `shuffle` and `limit`. The shuffle keeps equal keys in input order, which makes each of them stable.
import { type Code, createVariable, js } from "../../codegen/code.ts";
import { byRange } from "../../partitioners/by-range.ts";
import { getPartitionerSpec, type Partitioner } from "../../partitioners/partitioner.ts";
import type { SplitContext } from "../../tasks/split-mapper.ts";
import { t } from "../../types/t.ts";
import { formatCount, pluralize } from "../../util/formatting.ts";
import type { LogicalNode } from "../logical-plan.ts";
import { getReadColumns, inferExpressionType } from "../planner/expressions.ts";
import { describeOrder, planSortKey } from "../planner/keys.ts";
import {
  appendOperator,
  type OperatorRule,
  type PlanContext,
  type ReduceStream,
  type RowOperator,
  type RowStream,
  unionColumns,
} from "../planner/physical-plan.ts";
import { deriveId, generateDerivedId } from "../planner/row-id.ts";
import { CONSTANT_KEY, planRowShuffle, type ShuffleKey } from "./row-shuffle.ts";

/** Differs from the salt of `sample`, so that a sample and a shuffle with one seed are independent. */
const SHUFFLE_SALT = 1;

export const sortRule: OperatorRule<"sort"> = {
  async inferSchema({ inputs, order }, context) {
    const schema = context.getSchema(inputs[0]!);
    for (const { expression } of order) await inferExpressionType(schema, expression, "sortBy");
    return schema;
  },
  getInputColumns: async ({ order }, required) => [
    unionColumns(required, await getReadColumns(...order.map(({ expression }) => expression))),
  ],
  needsInputIds: (_node, needsId) => needsId,
  async plan(node, context) {
    const key = await planSortKey(node.order, context.getSchema(node));
    return planSort(node, context, key, describeOrder(node.order), () => byRange());
  },
};

/** A sort by a hash of each row's id. The rows get new ids, so that a second shuffle with the same seed is independent. */
export const shuffleRule: OperatorRule<"shuffle"> = {
  inferSchema: ({ inputs }, context) => context.getSchema(inputs[0]!),
  getInputColumns: (_node, required) => [required],
  needsInputIds: () => true,
  async plan(node, context) {
    const generateHash = (id: Code | undefined) =>
      generateDerivedId(deriveId(SHUFFLE_SALT, node.seed), js`${id} >>> 0`);
    const key: ShuffleKey = { type: t.int, generateKey: (_row, id) => generateHash(id), acceptsSlice: () => true };
    // The hashes are uniform, so equal ranges need no sample.
    const createPartitioner = (count: number) =>
      byRange(Array.from({ length: count - 1 }, (_, index) => Math.floor(((index + 1) / count - 0.5) * 2 ** 32)));
    const stream = await planSort(node, context, key, `a random number with seed ${node.seed}`, createPartitioner);
    if (!context.getRequirement(node).needsId) return stream;
    return appendOperator(stream, {
      description: "",
      isFusable: true,
      generateCode(input, consume) {
        const id = createVariable("id");
        return js`const ${id} = ${generateDerivedId(generateHash(input.id), 0)};
          ${consume({ row: input.row, id })}`;
      },
    });
  },
};

/** A top-N is one group with a secondary sort, whose other rows the map tasks drop. */
async function planSort(
  node: LogicalNode<"sort" | "shuffle">,
  context: PlanContext,
  key: ShuffleKey,
  orderText: string,
  createPartitioner: (partitionCount: number) => Partitioner<unknown, unknown>,
): Promise<RowStream> {
  const stream = await context.planMapStream(node.inputs[0]!);
  if (node.limit !== undefined)
    return planRowShuffle(node, context, {
      name: "top-N",
      notes: [`top-N: the first ${pluralize(node.limit, "row")} by ${orderText}, pruned before the shuffle`],
      stream,
      key: CONSTANT_KEY,
      order: key,
      maxRowsPerKey: node.limit,
      job: { reducers: 1 },
    });
  const reducers = context.getPartitionCount(node);
  return planRowShuffle(node, context, {
    name: node.kind,
    notes: [`sort by ${orderText}${reducers > 1 ? ", in key ranges" : ""}`],
    stream,
    key,
    job: { reducers, ...(reducers > 1 && { partitioner: getPartitionerSpec(createPartitioner(reducers)) }) },
  });
}

export const limitRule: OperatorRule<"limit"> = {
  inferSchema: ({ inputs }, context) => context.getSchema(inputs[0]!),
  getInputColumns: (_node, required) => [required],
  needsInputIds: (_node, needsId) => needsId,
  async plan(node, context) {
    const { count, inputs } = node;
    if (node.isLocal) return appendOperator(await context.planMapStream(inputs[0]!), createLocalLimit(count));
    const stream = await context.plan(inputs[0]!);
    if (stream.kind === "reduce" && isOneSequence(stream)) return appendOperator(stream, createCounter(count));
    return planRowShuffle(node, context, {
      name: "limit",
      notes: [`limit ${formatCount(count)}: stop reading after that many rows`],
      stream: stream.kind === "map" ? stream : context.breakPipeline(stream, inputs[0]!),
      key: CONSTANT_KEY,
      maxRowsPerKey: count,
      job: { reducers: 1 },
    });
  },
};

/** True if one reducer produces all rows of `stream`. A `flatMap` is excluded, because a counter could not end its loop. */
function isOneSequence({ shuffle: { job }, operators }: ReduceStream): boolean {
  return job.reducers === 1 && job.partitioner?.column === undefined && operators.every(({ isFusable }) => isFusable);
}

/** Only one-to-one operators follow it, so it also stops at the rows that the stage's own limit still allows. */
function createLocalLimit(count: number): RowOperator {
  return {
    description: `limit ${formatCount(count)} in each split`,
    createState: (ctx) => ({ remainingCount: Math.min(count, (ctx as SplitContext).maxPairCount) }),
    generateCode: (input, consume, state) => js`if (${state}.remainingCount-- > 0) { ${consume(input)} }
      if (${state}.remainingCount <= 0) ctx.endInput();`,
  };
}

function createCounter(count: number): RowOperator {
  return {
    description: `limit ${formatCount(count)}`,
    createState: () => ({ rowCount: 0 }),
    generateCode: (input, consume, state) => js`if (${state}.rowCount++ < ${count}) { ${consume(input)} }`,
  };
}
