// The synchronous operators on single rows. Each one runs in whichever phase its input is in.
import { bind, createVariable, js } from "../../codegen/code.ts";
import { generateCompositeLiteral } from "../../types/composite-code.ts";
import { createJobError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import type { LogicalNode } from "../logical-plan.ts";
import {
  analyzeProjection,
  assertColumn,
  describeExpression,
  generateColumn,
  generateExpression,
  getMapInputColumns,
  getReadColumns,
  inferMapSchema,
  modifiesRow,
} from "../planner/expressions.ts";
import {
  appendOperator,
  type ColumnSet,
  type OperatorRule,
  type PlanContext,
  type RowOperator,
  type RowStream,
  unionColumns,
} from "../planner/physical-plan.ts";
import { planRowGuard } from "../planner/row-guard.ts";
import { deriveId, generateDerivedId } from "../planner/row-id.ts";

const passIds = (_node: LogicalNode, needsId: boolean) => needsId;

async function appendToInput({ inputs }: LogicalNode, context: PlanContext, operator: RowOperator): Promise<RowStream> {
  return appendOperator(await context.plan(inputs[0]!), operator);
}

export const mapRule: OperatorRule<"map"> = {
  inferSchema: ({ inputs, callback }, context) => inferMapSchema(callback, context.getSchema(inputs[0]!)),
  getInputColumns: async ({ inputs, callback }, required, context) => [
    await getMapInputColumns(callback, required, context.getSchema(inputs[0]!)),
  ],
  needsInputIds: passIds,
  async plan(node, context) {
    const generateGuard = await planRowGuard(node, context);
    return appendToInput(node, context, {
      description: `map ${describeExpression(node.callback)}`,
      isFusable: true,
      mapPath: await analyzeProjection(node.callback),
      generateCode(input, consume) {
        const row = createVariable("row");
        // The schema is known only for a callback that returns an object literal or a column.
        const mayBePromise = context.getSchema(node).columns === undefined;
        return js`const ${row} = ${generateExpression(input.row, node.callback)};
          ${mayBePromise && js`if (${row} instanceof Promise) ${bind(rejectPromise)}(${row}, "map");`}
          ${generateGuard(row)}
          ${consume({ row, id: input.id })}`;
      },
    });
  },
};

export const flatMapRule: OperatorRule<"flatMap"> = {
  inferSchema: () => ({}),
  getInputColumns: async ({ callback }) => [await getReadColumns(callback)],
  needsInputIds: passIds,
  plan: (node, context) =>
    appendToInput(node, context, {
      description: `flatMap ${describeExpression(node.callback)}`,
      generateCode(input, consume) {
        const [rows, row, index] = [createVariable("rows"), createVariable("row"), createVariable("index")];
        const id = input.id && createVariable("id");
        return js`const ${rows} = ${generateExpression(input.row, node.callback)};
          if (!Array.isArray(${rows})) ${bind(assertIterable)}(${rows}, "flatMap");
          ${id && js`let ${index} = 0;`}
          for (const ${row} of ${rows}) {
            ${id && js`const ${id} = ${generateDerivedId(input.id!, js`${index}++`)};`}
            ${consume({ row, id })}
          }`;
      },
    }),
};

export const filterRule: OperatorRule<"filter"> = {
  inferSchema: async ({ inputs, callback }, context) =>
    (await modifiesRow(callback)) ? {} : context.getSchema(inputs[0]!),
  getInputColumns: async ({ callback }, required) => [unionColumns(required, await getReadColumns(callback))],
  needsInputIds: passIds,
  async plan(node, context) {
    const generateGuard = await planRowGuard(node, context);
    return appendToInput(node, context, {
      description: `filter ${describeExpression(node.callback)}`,
      isFusable: true,
      inspectedColumns: await getReadColumns(node.callback),
      filter: { callback: node.callback, outputColumns: context.getRequirement(node).columns },
      generateCode(input, consume) {
        const result = createVariable("result");
        return js`const ${result} = ${generateExpression(input.row, node.callback)};
          if (${result}) {
            if (${result} !== true && ${result} instanceof Promise) ${bind(rejectPromise)}(${result}, "filter");
            ${generateGuard(input.row)}
            ${consume(input)}
          }`;
      },
    });
  },
};

export const selectRule: OperatorRule<"select"> = {
  inferSchema({ inputs, columns }, context) {
    const schema = context.getSchema(inputs[0]!);
    for (const column of columns) assertColumn(schema, column, "select");
    return { columns: new Map(columns.map((column) => [column, schema.columns?.get(column)])) };
  },
  getInputColumns: ({ columns }, required) => [
    new Set(columns.filter((name) => required === "all" || required.has(name))),
  ],
  needsInputIds: passIds,
  plan: (node, context) =>
    appendToInput(node, context, {
      ...createProjection(node.columns, context.getRequirement(node).columns),
      description: `select ${node.columns.map(describeExpression).join(", ")}`,
    }),
};

/** Copies the `required` ones of `columns`, in the order of `columns`. */
export function createProjection(columns: readonly string[], required: ColumnSet): RowOperator {
  const fields = columns.filter((name) => required === "all" || required.has(name)).map((name) => ({ name }));
  return {
    description: "",
    isFusable: true,
    inspectedColumns: new Set(),
    mapPath: (path) => (fields.some(({ name }) => name === path[0]) ? [path] : []),
    generateCode(input, consume) {
      const row = createVariable("row");
      return js`const ${row} = ${generateCompositeLiteral({ kind: "record", fields }, ({ name }) => generateColumn(input.row, name))};
        ${consume({ row, id: input.id })}`;
    },
  };
}

/** Bernoulli sampling. The rows that pass get new ids, so that a second sample with the same seed is independent. */
export const sampleRule: OperatorRule<"sample"> = {
  inferSchema: ({ inputs }, context) => context.getSchema(inputs[0]!),
  getInputColumns: (_node, required) => [required],
  needsInputIds: () => true,
  plan: (node, context) =>
    appendToInput(node, context, {
      description: `sample ${node.fraction}`,
      isFusable: true,
      inspectedColumns: new Set(),
      generateCode(input, consume) {
        const [draw, id] = [createVariable("draw"), createVariable("id")];
        return js`const ${draw} = ${generateDerivedId(deriveId(0, node.seed), js`${input.id} >>> 0`)};
          if ((${draw} >>> 0) < ${node.fraction * 2 ** 32}) {
            const ${id} = ${generateDerivedId(draw, 0)};
            ${consume({ row: input.row, id })}
          }`;
      },
    }),
};

export function rejectPromise(promise: Promise<unknown>, methodName: string): never {
  promise.catch(() => {});
  throw createJobError(
    `The callback of ${methodName} returned a promise.`,
    "Do asynchronous work in mapAsync or mapBatches.",
  );
}

/** A string is iterable, but a callback that returns one almost always means one row. */
export function assertIterable(result: unknown, methodName: string): void {
  if (result instanceof Promise) rejectPromise(result, methodName);
  if (typeof result === "object" && result !== null && Symbol.iterator in result) return;
  throw createJobError(
    `The callback of ${methodName} must return an array or another iterable of rows, not ${formatValue(result)}.`,
    "Return [row] for one row, and [] for none.",
  );
}
