// A run-time check of the schema that the planner infers from the source of a `map` or `filter` callback. That source does
// not show whether a function that receives the row modifies it, and the row's codec would drop a new column or round a
// number. Any other value that does not fit its type is already an error of the codec.
import type { AnyNode } from "acorn";
import { bind, type Code, createVariable, js, literal } from "../../codegen/code.ts";
import { listNodePaths, listReferences, type ParsedFunction, parseFunction } from "../../planner/analysis/syntax.ts";
import { toShortestFloat } from "../../types/floats.ts";
import type { Type } from "../../types/type.ts";
import { createJobError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import type { LogicalNode } from "../logical-plan.ts";
import { generateColumn, getReadColumns } from "./expressions.ts";
import type { PlanContext } from "./physical-plan.ts";

/** What a callback can pass to another function: nothing, the objects and arrays in its row's columns, or the row. */
type EscapeLevel = "none" | "columns" | "row";

/** Returns a generator of the statements that check an output row of `node`. There are none if nothing escapes. */
export async function planRowGuard(
  node: LogicalNode<"map" | "filter">,
  context: PlanContext,
): Promise<(row: Code) => Code | undefined> {
  const { columns, rowType } = context.getSchema(node);
  const parsed = await parseFunction(node.callback);
  const escapeLevel = parsed ? getEscapeLevel(parsed) : "row";
  if (escapeLevel === "none") return () => undefined;
  const generator = new GuardGenerator(node.kind);
  const canModify = ({ descriptor }: Type<unknown>) =>
    escapeLevel === "row" || ["record", "tuple", "array"].includes(descriptor.kind);
  if (columns === undefined)
    return (row) => (rowType && canModify(rowType) ? generator.generateValueCheck(row, rowType, "row") : undefined);

  const checkedColumns =
    node.kind === "map" ? context.getRequirement(node).columns : await getReadColumns(node.callback);
  // An object literal without a spread has exactly the inferred columns.
  const canGainColumns =
    escapeLevel === "row" &&
    (node.kind === "filter" || listNodePaths(parsed!.root).some(([each]) => each!.type === "SpreadElement"));
  return (row) =>
    js`${canGainColumns && generator.generateNameCheck(row, [...columns.keys()], "")}
      ${Array.from(columns, ([name, type]) =>
        type && canModify(type) && (checkedColumns === "all" || checkedColumns.has(name))
          ? generator.generateValueCheck(generateColumn(row, name), type, name)
          : undefined,
      )}`;
}

function getEscapeLevel({ root }: ParsedFunction): EscapeLevel {
  const passesValue = (node: AnyNode) =>
    node.type === "TaggedTemplateExpression" ||
    ((node.type === "CallExpression" || node.type === "NewExpression") &&
      node.arguments.some(({ type }) => type !== "Literal"));
  if (!listNodePaths(root).some(([node]) => passesValue(node!))) return "none";
  const [parameter] = root.params;
  const references = listReferences(root.body, [root]);
  if (references.some(({ name }) => name === "arguments")) return "row";
  if (parameter === undefined) return "none";
  if (parameter.type !== "Identifier") return parameter.type === "ObjectPattern" ? "columns" : "row";
  const escapes = references.some(({ name, path: [, parent, grandparent] }) => {
    const isCopied = parent!.type === "SpreadElement" && grandparent!.type === "ObjectExpression";
    return name === parameter.name && parent!.type !== "MemberExpression" && !isCopied;
  });
  return escapes ? "row" : "columns";
}

/** A `path` parameter names the checked value in an error. */
class GuardGenerator {
  private readonly methodName: string;

  constructor(methodName: string) {
    this.methodName = methodName;
  }

  /** Statements that throw if `object` has a key that is not one of `names`. They are fastest for keys in that order. */
  generateNameCheck(object: Code, names: readonly string[], pathPrefix: string): Code {
    const [index, name] = [createVariable("index"), createVariable("name")];
    const nameSet = new Set(names);
    const assertKnownName = (holder: object, key: string) => {
      if (!nameSet.has(key) && Object.hasOwn(holder, key))
        throw this.createError(`added the column ${formatValue(pathPrefix + key)} to a row whose columns are fixed`);
    };
    return js`let ${index} = 0;
      for (const ${name} in ${object})
        if (${name} !== ${bind(names, "names")}[${index}++]) ${bind(assertKnownName, "assertKnownName")}(${object}, ${name});`;
  }

  /** Statements that throw if the codec of `type` would alter `expression`. Undefined if it alters no value. */
  generateValueCheck(expression: Code, type: Type<unknown>, path: string): Code | undefined {
    const value = createVariable("value");
    const check = this.generateTypeCheck(value, type, path);
    return check && js`{ const ${value} = ${expression}; ${check} }`;
  }

  private generateTypeCheck(value: Code, type: Type<unknown>, path: string): Code | undefined {
    const { descriptor } = type;
    const generateNumberCheck = (isClearlyExact: Code, isExact: (number: number) => boolean) => {
      const assertExact = (number: number) => {
        if (Number.isFinite(number) && !isExact(number))
          throw this.createError(`set the column ${formatValue(path)} to ${number}, which ${type.name} would round`);
      };
      return js`if (typeof ${value} === "number" && !(${isClearlyExact})) ${bind(assertExact, "assertExact")}(${value});`;
    };
    switch (descriptor.kind) {
      case "decimal": {
        const factor = 10 ** descriptor.scale;
        return generateNumberCheck(
          js`Math.round(${value} * ${factor}) / ${factor} === ${value}`,
          (number) => Number(number.toFixed(descriptor.scale)) === number,
        );
      }
      case "float":
        return generateNumberCheck(
          js`Math.fround(${value}) === ${value}`,
          (number) => toShortestFloat(Math.fround(number)) === number,
        );
      case "array": {
        const item = createVariable("item");
        const check = this.generateTypeCheck(item, descriptor.itemType, `${path}[]`);
        return check && js`if (Array.isArray(${value})) for (const ${item} of ${value}) { ${check} }`;
      }
      case "record":
      case "tuple": {
        const names = descriptor.fields.map(({ name }) => name);
        const checks = descriptor.fields.map(({ name, type }) =>
          this.generateValueCheck(js`${value}[${literal(name)}]`, type, `${path}.${name}`),
        );
        return js`if (typeof ${value} === "object" && ${value} !== null) {
          ${descriptor.kind === "record" && this.generateNameCheck(value, names, `${path}.`)}
          ${checks}
        }`;
      }
      default:
        return undefined;
    }
  }

  private createError(change: string): Error {
    return createJobError(
      `A function that the callback of ${this.methodName} calls has ${change}.`,
      "Modify a copy in a map, and return it: map((row) => { const copy = structuredClone(row); update(copy); return copy; }).",
    );
  }
}
