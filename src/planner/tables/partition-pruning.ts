// Partition pruning. A pure callback is called once for each directory, on a row that has only the partition columns and
// throws on any other access. If it rejects that row, it rejects every row in the directory.
import type { AnyNode, CallExpression } from "acorn";
import { embedSource, joinCode, js } from "../../codegen/code.ts";
import { compileCode } from "../../codegen/compile.ts";
import { isStateful, type JobInput } from "../../plan/job-spec.ts";
import { isPure, PURE_GLOBALS } from "../analysis/purity.ts";
import { type AnalyzedFunction, listReferences, type ParsedFunction, parseFunction } from "../analysis/syntax.ts";

/** Returns true only if no row with these column values can affect the result. */
export type PartitionFilter = (values: ReadonlyMap<string, unknown>) => boolean;

type Predicate = (row: unknown) => unknown;
type MapFunction = (record: unknown, emit: unknown, ctx: unknown) => unknown;

/** For the callback of `Dataset.filter`. Undefined unless it is pure. */
export async function createRowFilter(predicate: Predicate): Promise<PartitionFilter | undefined> {
  const parsed = await parseFunction(predicate);
  return parsed && isPure(parsed.root) ? createProbingFilter(predicate) : undefined;
}

/** For a job's `map`, which rejects a record by returning without any use of `emit`, or of `ctx` other than its params. */
export async function createMapFilter({ map }: JobInput, params: object): Promise<PartitionFilter | undefined> {
  const parsed = isStateful(map) ? undefined : await parseFunction(map.each as AnalyzedFunction);
  if (parsed === undefined) return undefined;
  const ctx = createProbe(new Map([["params", params]]));
  if (isPure(parsed.root, (call) => callsParameter(call, parsed)))
    return createProbingFilter((record) => void (map.each as MapFunction)(record, rejectAccess, ctx));
  const guard = compileGuard(parsed);
  return guard && createProbingFilter((record) => guard(record, rejectAccess, ctx));
}

function createProbingFilter(predicate: Predicate): PartitionFilter {
  return (values) => {
    try {
      return !predicate(createProbe(values));
    } catch {
      // It needs a stored column, or it fails, which the run reports for the row.
      return false;
    }
  };
}

function createProbe(values: ReadonlyMap<PropertyKey, unknown>): object {
  const get = (_target: object, name: PropertyKey) => (values.has(name) ? values.get(name) : rejectAccess());
  const otherTraps = { has: rejectAccess, ownKeys: rejectAccess, getOwnPropertyDescriptor: rejectAccess };
  return new Proxy({}, { get, ...otherTraps });
}

function rejectAccess(): never {
  throw new RangeError("Only the partition columns and the params are known before the run.");
}

/** Whether `call` is of `emit` or of a member of `ctx`, which throw when `map` is probed. */
function callsParameter({ callee }: CallExpression, { root }: ParsedFunction): boolean {
  const [, emit, ctx] = root.params;
  const [node, parameter] = callee.type === "MemberExpression" ? [callee.object, ctx] : [callee, emit];
  return node.type === "Identifier" && parameter?.type === "Identifier" && node.name === parameter.name;
}

/**
 * For a `map` that cannot be called: compiles the conditions that enclose or precede the rest of its body. They run outside
 * the job's module, so they may name only the parameters of `map`.
 */
function compileGuard({ root, source }: ParsedFunction): MapFunction | undefined {
  const boundNames = root.params.flatMap((parameter) => listReferences(parameter).map(({ name }) => name));
  const isSelfContained = (node: AnyNode) =>
    isPure(node) &&
    listReferences(node).every(({ name }) => [...boundNames, ...PURE_GLOBALS, "undefined"].includes(name));
  const getCode = ({ start, end }: AnyNode) => embedSource(source.slice(start, end));
  const statements = listStatements(root.body);
  const conditions = [];
  for (const statement of root.params.every((parameter) => isPure(parameter)) ? statements : []) {
    if (statement.type !== "IfStatement" || statement.alternate || !isSelfContained(statement.test)) break;
    const [first] = listStatements(statement.consequent);
    if (first?.type === "ReturnStatement" && !first.argument) conditions.push(js`!(${getCode(statement.test)})`);
    else if (statement === statements.at(-1)) conditions.push(js`(${getCode(statement.test)})`);
    else break;
  }
  if (conditions.length === 0) return undefined;
  return compileCode("guard", js`(${joinCode(root.params.map(getCode))}) => ${joinCode(conditions, " && ")}`);
}

function listStatements(node: AnyNode): readonly AnyNode[] {
  return node.type === "BlockStatement" ? node.body : [node];
}
