// Analyzes and compiles the expressions of a plan: column names, and the user's callbacks.
import type { AnyNode } from "acorn";
import { bind, type Code, js } from "../../codegen/code.ts";
import { createFieldProjection, type FieldPath } from "../../formats/projection.ts";
import { ENTIRE_VALUE, findUsage } from "../../planner/analysis/escape-analysis.ts";
import {
  type AnalyzedFunction,
  getFunctionSource,
  listNodePaths,
  listReferences,
  type ParsedFunction,
  parseFunction,
} from "../../planner/analysis/syntax.ts";
import { generateFieldAccess } from "../../types/composite-code.ts";
import type { Type } from "../../types/type.ts";
import { createUsageError } from "../../util/errors.ts";
import { formatExcerpt, formatValue } from "../../util/formatting.ts";
import type { Expression, RowSchema } from "../logical-plan.ts";
import { type ColumnSet, type PathMapping, unionColumns } from "./physical-plan.ts";

const MAX_DESCRIPTION_LENGTH = 70;
const MUTATING_FUNCTION = /^(Object|Reflect)\.(assign|set|defineProperty|defineProperties|deleteProperty)$/;
/** They can add an item that the array's type does not allow. */
const INSERTING_METHODS = ["push", "unshift", "splice", "fill"];
/** Their last argument returns the items of their result. */
const MAPPING_METHODS = ["map", "flatMap", "from"];

/** An expression that reads `column` of the variable `row`. An absent column is `undefined`. */
export function generateColumn(row: Code, column: string): Code {
  return generateFieldAccess(row, { kind: "record", fields: [] }, { name: column });
}

export function generateExpression(row: Code, expression: Expression): Code {
  return typeof expression === "string" ? generateColumn(row, expression) : js`${bind(expression, "callback")}(${row})`;
}

export function describeExpression(expression: string | AnalyzedFunction): string {
  if (typeof expression === "string") return formatExcerpt(expression);
  return formatExcerpt(getFunctionSource(expression).replace(/\s+/g, " "), MAX_DESCRIPTION_LENGTH);
}

/** Throws if `schema` shows that the rows have no `column`. `methodName` names the caller in the message. */
export function assertColumn({ columns, rowType }: RowSchema, column: string, methodName: string): void {
  if (columns ? columns.has(column) : rowType === undefined || rowType.descriptor.kind === "json") return;
  if (rowType?.descriptor.kind === "tuple" || rowType?.descriptor.kind === "array") return;
  throw createUsageError(
    `${methodName} names the column ${formatValue(column)}, which the rows do not have.`,
    columns ? `Their columns are ${[...columns.keys()].join(", ")}.` : `Each row is a ${rowType!.name}.`,
  );
}

/** The type of `expression`, if it is a typed column or a callback that only returns one. It asserts that a named column exists. */
export async function inferExpressionType(
  schema: RowSchema,
  expression: Expression,
  methodName: string,
): Promise<Type<unknown> | undefined> {
  if (typeof expression === "string") {
    assertColumn(schema, expression, methodName);
    return schema.columns?.get(expression);
  }
  const analysis = await analyzeResult(expression);
  if (analysis === undefined) return undefined;
  return analysis.isRow(analysis.result) ? schema.rowType : schema.columns?.get(analysis.getColumn(analysis.result)!);
}

/** The columns that any of `expressions` can read. */
export async function getReadColumns(...expressions: readonly Expression[]): Promise<ColumnSet> {
  const sets: ColumnSet[] = [];
  for (const expression of expressions)
    sets.push(
      typeof expression === "string" ? new Set([expression]) : findReadColumns(await parseFunction(expression)),
    );
  return unionColumns(...sets);
}

/** The columns that a `map` callback needs for the `required` columns of its result. `{ ...row }` copies only those. */
export async function getMapInputColumns(
  callback: AnalyzedFunction,
  required: ColumnSet,
  input: RowSchema,
): Promise<ColumnSet> {
  const analysis = await analyzeResult(callback);
  if (required === "all" || analysis?.result.type !== "ObjectExpression")
    return findReadColumns(await parseFunction(callback));
  const { parsed, result, isRow } = analysis;
  const properties = result.properties.filter(
    (property) => !(property.type === "SpreadElement" && isRow(property.argument)),
  );
  const spreadsRow = properties.length < result.properties.length;
  // A getter can read any column. A pruned row of unknown shape has undefined for an absent column, which would replace a
  // default that precedes the spread.
  const hasMethod = properties.some((each) => each.type === "Property" && each.value.type === "FunctionExpression");
  const hasDefaults =
    input.columns === undefined && result.properties.slice(1).some((each) => !properties.includes(each));
  if (spreadsRow && (hasMethod || hasDefaults)) return "all";
  result.properties = properties;
  return unionColumns(findReadColumns(parsed), spreadsRow ? required : new Set());
}

/** The schema of what a `map` callback returns, if that is an object literal, the row or one of its columns. */
export async function inferMapSchema(callback: AnalyzedFunction, input: RowSchema): Promise<RowSchema> {
  const analysis = await analyzeResult(callback);
  if (analysis === undefined) return {};
  const { result, isRow, getColumn } = analysis;
  if (isRow(result)) return input;
  if (result.type !== "ObjectExpression") return createTypedSchema(input.columns?.get(getColumn(result)!));
  const columns = new Map<string, Type<unknown> | undefined>();
  for (const property of result.properties) {
    if (property.type === "SpreadElement") {
      if (!isRow(property.argument) || input.columns === undefined) return {};
      for (const [name, type] of input.columns) columns.set(name, type);
    } else {
      const name = getLiteralKey(property);
      if (name === undefined || name === "__proto__" || property.kind !== "init") return {};
      columns.set(name, input.columns?.get(getColumn(property.value)!));
    }
  }
  return { columns };
}

/**
 * Returns undefined unless `callback` is a projection: it only returns its row, a column, a constant, or object and array
 * literals of those.
 */
export async function analyzeProjection(callback: AnalyzedFunction): Promise<PathMapping | undefined> {
  const analysis = await analyzeResult(callback);
  if (analysis === undefined) return undefined;
  const { parsed, result, isRow, getColumn } = analysis;
  const { body, params, async: isAsync } = parsed.root;
  const isPlainBinding = (node: AnyNode) =>
    node.type === "Property" && node.value.type === "Identifier" && getLiteralKey(node) !== undefined;
  const isPlainParameter = (node: AnyNode) =>
    node.type === "Identifier" || (node.type === "ObjectPattern" && node.properties.every(isPlainBinding));
  if (isAsync || !params.every(isPlainParameter) || (body.type === "BlockStatement" && body.body.length > 1))
    return undefined;

  /** `column` is undefined for the entire row. */
  const copies: { column?: string; destination: FieldPath }[] = [];
  /** Adds the copies in `node` to `copies`. Returns false if `node` computes a value. */
  const collectCopies = (node: AnyNode | null, destination: FieldPath): boolean => {
    if (node === null) return false;
    if (node.type === "ArrayExpression")
      return node.elements.every((element, index) => collectCopies(element, [...destination, String(index)]));
    if (node.type === "ObjectExpression")
      return node.properties.every((property) => {
        if (property.type === "SpreadElement")
          return isRow(property.argument) && collectCopies(property.argument, destination);
        const name = getLiteralKey(property);
        return name !== undefined && name !== "__proto__" && collectCopies(property.value, [...destination, name]);
      });
    const column = getColumn(node);
    if (column === undefined && !isRow(node)) return node.type === "Literal";
    copies.push({ column, destination });
    return true;
  };
  if (!collectCopies(result, [])) return undefined;
  return (path) =>
    copies
      .filter(({ column }) => column === undefined || column === path[0])
      .map(({ column, destination }) => [...destination, ...path.slice(column === undefined ? 0 : 1)]);
}

/**
 * The keys of the object literals that `callback` returns or yields, also as items of an array, and `ENTIRE_VALUE` where
 * it passes its parameter on. Its rows may have other columns too.
 */
export async function listResultColumns(callback: AnalyzedFunction): Promise<(string | typeof ENTIRE_VALUE)[]> {
  const root = (await parseFunction(callback))?.root;
  const [parameter] = root?.params ?? [];
  const listColumns = (node: AnyNode | null | undefined): (string | typeof ENTIRE_VALUE)[] => {
    switch (node?.type) {
      case "ObjectExpression":
        return node.properties.flatMap((each) =>
          each.type === "Property" ? (getLiteralKey(each) ?? []) : listColumns(each),
        );
      case "Identifier":
        return parameter?.type === "Identifier" && parameter.name === node.name ? [ENTIRE_VALUE] : [];
      case "ArrayExpression":
        return node.elements.flatMap(listColumns);
      case "ConditionalExpression":
        return [node.consequent, node.alternate].flatMap(listColumns);
      case "SpreadElement":
      case "AwaitExpression":
        return listColumns(node.argument);
      case "CallExpression": {
        const { callee, arguments: values } = node;
        const method = callee.type === "MemberExpression" && getLiteralKey({ ...callee, key: callee.property });
        return method && MAPPING_METHODS.includes(method) && values.at(-1)?.type.includes("Function")
          ? listColumns(values.at(-1))
          : [];
      }
      case "ArrowFunctionExpression":
      case "FunctionExpression":
        if (node.body.type !== "BlockStatement") return listColumns(node.body);
        return listNodePaths(node.body).flatMap(([each, ...ancestors]) => {
          const isResult = each!.type === "ReturnStatement" || each!.type === "YieldExpression";
          return isResult && !ancestors.some(({ type }) => type.includes("Function")) ? listColumns(each.argument) : [];
        });
      default:
        return [];
    }
  };
  return listColumns(root);
}

/** The schema of rows that all have `rowType`. */
export function createTypedSchema(rowType: Type<unknown> | undefined): RowSchema {
  if (rowType?.descriptor.kind !== "record" || rowType.modifiers.isNullable) return { rowType };
  return { rowType, columns: new Map(rowType.descriptor.fields.map(({ name, type }) => [name, type])) };
}

/** True if the source of `callback` may change the columns of its row, or their types. row-guard.ts covers the functions that it calls. */
export async function modifiesRow(callback: AnalyzedFunction): Promise<boolean> {
  const parsed = await parseFunction(callback);
  return parsed !== undefined && mayModifyParameter(parsed);
}

function findReadColumns(parsed: ParsedFunction | undefined): ColumnSet {
  return (parsed && createFieldProjection(findUsage(parsed, 0, undefined).paths)) ?? "all";
}

/** An alias or a loop variable can reach the row, so an assignment to any property counts. */
function mayModifyParameter({ root }: ParsedFunction): boolean {
  const names = new Set(root.params.slice(0, 1).flatMap((node) => listReferences(node).map(({ name }) => name)));
  const refersToRow = (node: AnyNode) => listReferences(node).some(({ name }) => names.has(name));
  const isRowTarget = (target: AnyNode) =>
    refersToRow(target) || listNodePaths(target).some(([node]) => node!.type === "MemberExpression");
  return listNodePaths(root.body).some(([node]) => {
    switch (node!.type) {
      case "AssignmentExpression":
      case "ForOfStatement":
      case "ForInStatement":
        return isRowTarget(node.left);
      case "UpdateExpression":
        return isRowTarget(node.argument);
      case "UnaryExpression":
        return node.operator === "delete";
      case "VariableDeclaration":
        return node.kind === "var" && node.declarations.some(({ id }) => refersToRow(id));
      case "MemberExpression": {
        const method = getLiteralKey({ computed: node.computed, key: node.property }) ?? "";
        const owner = node.object.type === "Identifier" ? node.object.name : "";
        return (
          MUTATING_FUNCTION.test(`${owner}.${method}`) ||
          (INSERTING_METHODS.includes(method) && refersToRow(node.object))
        );
      }
      default:
        return false;
    }
  });
}

interface ResultAnalysis {
  readonly parsed: ParsedFunction;
  /** The only expression that the callback returns. */
  readonly result: AnyNode;
  /** True if `node` is the unmodified row. */
  isRow(node: AnyNode): boolean;
  /** The column whose unmodified value `node` is. */
  getColumn(node: AnyNode): string | undefined;
}

/** Undefined unless the callback's body is an expression, or ends in its only `return`. */
async function analyzeResult(callback: AnalyzedFunction): Promise<ResultAnalysis | undefined> {
  const parsed = await parseFunction(callback);
  if (parsed === undefined || parsed.root.generator) return undefined;
  const { body, params } = parsed.root;
  const statements = body.type === "BlockStatement" ? body.body : [];
  const lastStatement = statements.at(-1);
  const result =
    body.type !== "BlockStatement" ? body : lastStatement?.type === "ReturnStatement" && lastStatement.argument;
  const earlierPaths = statements.slice(0, -1).flatMap((statement) => listNodePaths(statement));
  const isOwnReturn = (path: readonly AnyNode[]) =>
    path[0]!.type === "ReturnStatement" && !path.some(({ type }) => type.includes("Function"));
  if (!result || earlierPaths.some(isOwnReturn)) return undefined;

  const [parameter] = params;
  const names = new Set(parameter && listReferences(parameter).map(({ name }) => name));
  // Before the result is built, the row could be modified through any use other than a property access.
  const canEscapeEarly = earlierPaths.some(
    ([node, parent]) => node!.type === "Identifier" && names.has(node.name) && parent?.type !== "MemberExpression",
  );
  const isUnmodified = !mayModifyParameter(parsed) && !canEscapeEarly;
  const isName = (node: AnyNode, other: AnyNode | undefined) =>
    isUnmodified && node.type === "Identifier" && other?.type === "Identifier" && node.name === other.name;
  const isRow = (node: AnyNode) => isName(node, parameter);
  const getColumn = (node: AnyNode) => {
    if (node.type === "MemberExpression")
      return isRow(node.object) ? getLiteralKey({ computed: node.computed, key: node.property }) : undefined;
    if (parameter?.type !== "ObjectPattern") return undefined;
    const binding = parameter.properties.find((each) => each.type === "Property" && isName(node, each.value));
    return binding?.type === "Property" ? getLiteralKey(binding) : undefined;
  };
  return { parsed, result, isRow, getColumn };
}

function getLiteralKey({ computed, key }: { computed: boolean; key: AnyNode }): string | undefined {
  if (key.type === "Literal") return String(key.value);
  return !computed && key.type === "Identifier" ? key.name : undefined;
}
