// Projection pushdown for `mapGroups`, whose callback reaches each row through its `rows` parameter. The analysis knows
// the usual ways to iterate, and any other use of `rows` needs every column.
import type { AnyNode, Pattern } from "acorn";
import { ENTIRE_VALUE, findUsage } from "../../planner/analysis/escape-analysis.ts";
import {
  type AnalyzedFunction,
  listReferences,
  type NodePath,
  type ParsedFunction,
  parseFunction,
} from "../../planner/analysis/syntax.ts";
import { type ColumnSet, unionColumns } from "./physical-plan.ts";

/** The array methods and iterator helpers that pass each row to a callback, and return no row themselves. */
const VISITING_METHODS = ["map", "flatMap", "forEach", "some", "every"];

/** The columns of its rows that `callback` can read. */
export async function getGroupRowColumns(callback: AnalyzedFunction): Promise<ColumnSet> {
  const parsed = await parseFunction(callback);
  if (parsed === undefined) return "all";
  const { params, body } = parsed.root;
  const [keyParameter, rowsParameter, ...others] = params;
  const isSimple = keyParameter?.type !== "RestElement" && (rowsParameter?.type ?? "Identifier") === "Identifier";
  const references = [...params.slice(0, 1), ...others, body].flatMap((node) => listReferences(node, [parsed.root]));
  if (!isSimple || references.some(({ name }) => name === "arguments" || name === "eval")) return "all";
  const uses = references.filter(({ name }) => rowsParameter?.type === "Identifier" && name === rowsParameter.name);
  return unionColumns(...uses.map(({ path }) => getUseColumns(path, parsed)));
}

/** `rows` is the parameter, or an array of its rows. */
function getUseColumns([rows, parent, grandparent, ...ancestors]: NodePath, parsed: ParsedFunction): ColumnSet {
  const getScopeColumns = (row: Pattern, body: AnyNode): ColumnSet => {
    const root = { ...parsed.root, params: [row], body } as ParsedFunction["root"];
    const { reads } = findUsage({ ...parsed, root }, 0, undefined);
    return reads.has(ENTIRE_VALUE) ? "all" : (reads as ReadonlySet<string>);
  };
  const getVisitorColumns = (visitor: AnyNode | undefined, rowIndex = 0): ColumnSet => {
    if (visitor?.type !== "ArrowFunctionExpression") return "all";
    const { params } = visitor;
    const row = params[rowIndex];
    // The parameter after the row's index would be the array of all rows.
    if (params.length > rowIndex + 2 || params.some((each) => each !== row && each.type !== "Identifier")) return "all";
    return row === undefined ? new Set() : getScopeColumns(row, visitor.body);
  };

  if (parent?.type === "ForOfStatement" && parent.right === rows) {
    const { left, body } = parent;
    // Only a block-scoped variable ends with the loop.
    const isScoped = left.type === "VariableDeclaration" && left.kind !== "var";
    return isScoped ? getScopeColumns(left.declarations[0]!.id, body) : "all";
  }
  if (parent?.type === "CallExpression" && parent.arguments[0] === rows) {
    const isArrayFrom = parsed.source.slice(parent.callee.start, parent.callee.end) === "Array.from";
    return isArrayFrom ? getVisitorColumns(parent.arguments[1]) : "all";
  }
  if (parent?.type === "SpreadElement" && grandparent?.type === "ArrayExpression")
    return getUseColumns([grandparent, ...ancestors], parsed);
  if (parent?.type !== "MemberExpression" || parent.computed || parent.property.type !== "Identifier") return "all";
  const { name } = parent.property;
  if (name === "length") return new Set();
  if (grandparent?.type !== "CallExpression" || grandparent.callee !== parent) return "all";
  if (name === "toArray") return getUseColumns([grandparent, ...ancestors], parsed);
  // Without an initial value, the first row is the accumulator.
  if (name === "reduce" && grandparent.arguments.length === 2) return getVisitorColumns(grandparent.arguments[0], 1);
  return VISITING_METHODS.includes(name) ? getVisitorColumns(grandparent.arguments[0]) : "all";
}
