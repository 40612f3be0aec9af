// `validate`, with a Standard Schema (https://standardschema.dev). Only map tasks log bad records, so rows in a reduce
// phase are stored first.
import { bind, createVariable, js } from "../../codegen/code.ts";
import type { SplitContext } from "../../tasks/split-mapper.ts";
import { formatExcerpt } from "../../util/formatting.ts";
import { appendOperator, type OperatorRule } from "../planner/physical-plan.ts";

const MAX_LISTED_ISSUES = 3;

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: unknown })[];
}

export const validateRule: OperatorRule<"validate"> = {
  inferSchema: () => ({}),
  getInputColumns: () => ["all"],
  needsInputIds: (_node, needsId) => needsId,
  async plan({ inputs, schema }, context) {
    const { "~standard": validator } = schema as { "~standard": { vendor?: string } };
    return appendOperator(await context.planMapStream(inputs[0]!), {
      description: `validate${validator.vendor ? ` with ${validator.vendor}` : ""}`,
      isAsync: true,
      generateCode(input, consume) {
        const [result, row] = [createVariable("result"), createVariable("row")];
        // A `BadRecordError` would also discard the remaining rows of a `flatMap`.
        return js`let ${result} = ${bind(validator, "validator")}.validate(${input.row});
          if (${result} instanceof Promise) ${result} = yield ${result};
          if (${result}.issues) ${bind(reportIssues)}(${result}.issues, ${input.row}, ctx);
          else {
            const ${row} = ${result}.value;
            ${consume({ row, id: input.id })}
          }`;
      },
    });
  },
};

function reportIssues(issues: readonly Issue[], row: unknown, ctx: SplitContext): void {
  const descriptions = issues.slice(0, MAX_LISTED_ISSUES).map(describeIssue);
  if (issues.length > MAX_LISTED_ISSUES) descriptions.push(`and ${issues.length - MAX_LISTED_ISSUES} more`);
  ctx.addBadRecord(`Validation failed: ${descriptions.join("; ")}`, row);
}

/** For example, `items[2].price: Expected a number`. */
function describeIssue({ message, path = [] }: Issue): string {
  const accessors = path.map((segment) => {
    const key = typeof segment === "object" ? segment.key : segment;
    return typeof key === "number" ? `[${key}]` : `.${String(key)}`;
  });
  return formatExcerpt(path.length === 0 ? message : `${accessors.join("").replace(/^\./, "")}: ${message}`);
}
