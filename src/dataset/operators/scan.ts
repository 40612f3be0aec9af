// The sources of a plan: a scan of files, and the union of several inputs.
import { createVariable, js } from "../../codegen/code.ts";
import { describePruning } from "../../planner/splits.ts";
import { formatSize, sumBy } from "../../util/numbers.ts";
import type { RowSchema } from "../logical-plan.ts";
import {
  appendOperator,
  type ColumnSet,
  type MapStream,
  type OperatorRule,
  type RowOperator,
} from "../planner/physical-plan.ts";
import { createScanIdOperator, generateDerivedId } from "../planner/row-id.ts";
import { createScanFormat } from "../tables/scan-format.ts";
import { createProjection } from "./row-operators.ts";

const UNWRAP_OPERATOR: RowOperator = {
  description: "",
  isFusable: true,
  generateCode(input, consume) {
    const row = createVariable("row");
    return js`const ${row} = ${input.row}.value;
      ${consume({ row })}`;
  },
};

export const scanRule: OperatorRule<"scan"> = {
  inferSchema: ({ schema }) => schema,
  getInputColumns: () => [],
  async plan(node, context) {
    const { inputName, label, format, layout, isIntermediate, schema, files } = node;
    const { columns, needsId } = context.getRequirement(node);
    const size = formatSize(sumBy(files, (file) => file.size));
    const selection = node.pruning ? `, ${describePruning(files.length, node.pruning.fileCount)}` : "";
    const branch = {
      description: `${label} (${size}${selection})${isIntermediate ? "" : describeColumns(schema, columns)}`,
      format: createScanFormat(format, layout),
      inputName,
      columns: isIntermediate ? undefined : columns,
      operators: [...(isIntermediate ? [UNWRAP_OPERATOR] : []), ...(needsId ? [createScanIdOperator(node)] : [])],
    };
    return { kind: "map", branches: [branch] };
  },
};

function describeColumns({ columns, rowType }: RowSchema, required: ColumnSet): string {
  if (rowType && !columns) return "";
  if (required === "all" && !columns) return ": all columns";
  const names = [...(columns?.keys() ?? required)].filter((name) => required === "all" || required.has(name));
  return names.length === 0 ? ": no columns" : `: columns ${names.join(", ")}`;
}

export const unionRule: OperatorRule<"union"> = {
  /** A column keeps its type only if it has the same one in every input. */
  inferSchema({ inputs }, context) {
    const [first, ...others] = inputs.map((input) => context.getSchema(input)) as [RowSchema, ...RowSchema[]];
    if (first.rowType && others.every(({ rowType }) => rowType === first.rowType)) return first;
    const getNames = ({ columns }: RowSchema) => columns && JSON.stringify([...columns.keys()].sort());
    if (!first.columns || others.some((other) => getNames(other) !== getNames(first))) return {};
    const isShared = (name: string) => others.every(({ columns }) => columns!.get(name) === first.columns!.get(name));
    return {
      columns: new Map(first.columns.entries().map(([name, type]) => [name, isShared(name) ? type : undefined])),
    };
  },
  getInputColumns: ({ inputs }, required) => inputs.map(() => required),
  needsInputIds: (_node, needsId) => needsId,
  async plan(node, context) {
    const { columns, needsId } = context.getRequirement(node);
    const names = [...(context.getSchema(node).columns?.keys() ?? [])];
    const streams: MapStream[] = [];
    for (const [index, input] of node.inputs.entries()) {
      let stream = await context.planMapStream(input);
      // A stage boundary would put the columns in this order, and a callback must not be able to tell if there is one.
      const inputNames = [...(context.getSchema(input).columns?.keys() ?? [])];
      if (names.some((name, position) => name !== inputNames[position]))
        stream = appendOperator(stream, createProjection(names, columns));
      streams.push(needsId ? appendOperator(stream, createBranchIdOperator(index)) : stream);
    }
    return {
      kind: "map",
      branches: streams.flatMap(({ branches }) => branches),
      broadcasts: streams.flatMap(({ broadcasts }) => broadcasts ?? []),
    };
  },
};

/** Two inputs can have the same ids, as in the union of a dataset with itself. */
function createBranchIdOperator(inputIndex: number): RowOperator {
  return {
    description: "",
    isFusable: true,
    inspectedColumns: new Set(),
    generateCode(input, consume) {
      const id = createVariable("id");
      return js`const ${id} = ${generateDerivedId(input.id!, inputIndex)};
        ${consume({ row: input.row, id })}`;
    },
  };
}
