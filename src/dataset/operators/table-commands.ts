// The operators of `mapshard describe` and `mapshard convert`, which have no method of `Dataset`.
import { createVariable, js, literal } from "../../codegen/code.ts";
import { generateComposite } from "../../types/composite-code.ts";
import { generateColumn } from "../planner/expressions.ts";
import { appendOperator, type OperatorRule } from "../planner/physical-plan.ts";

export const describeRule: OperatorRule<"describe"> = {
  inferSchema: () => ({}),
  getInputColumns: ({ valueKind, fields }) => [valueKind === "json" ? "all" : new Set(fields.map(({ name }) => name))],
  async plan(node, context) {
    const { addCollector } = await import("../describe/collectors.ts");
    const stream = await context.planMapStream(node.inputs[0]!);
    return { ...stream, branches: stream.branches.map((branch) => addCollector(branch, node)) };
  },
};

export const flattenRule: OperatorRule<"flatten"> = {
  inferSchema: ({ columns }) => ({ columns: new Map(columns.map(({ name, type }) => [name, type])) }),
  getInputColumns: ({ columns }) => [new Set(columns.map(({ path }) => path[0]!))],
  async plan({ inputs, columns }, context) {
    return appendOperator(await context.plan(inputs[0]!), {
      description: `select ${columns.map(({ name }) => name).join(", ")}`,
      isFusable: true,
      generateCode(input, consume) {
        const row = createVariable("row");
        const generateValue = ({ path: [first, ...rest], isEmptyNull }: (typeof columns)[number]) => {
          const value = rest.reduce(
            (parent, name) => js`${parent}?.[${literal(name)}]`,
            generateColumn(input.row, first!),
          );
          return isEmptyNull ? js`(${value} || null)` : js`(${value} ?? null)`;
        };
        return js`const ${row} = ${generateComposite({ kind: "record", fields: columns }, generateValue, input.row)};
          ${consume({ row })}`;
      },
    });
  },
};
