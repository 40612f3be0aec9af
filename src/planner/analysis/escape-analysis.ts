// Escape analysis of a callback's parameter: which of its fields the callback can read, and which it only passes to `emit`.
// The analysis is conservative: anything that it does not understand counts as a read of the entire value.
import type { AnyNode, Identifier } from "acorn";
import type { FieldPath } from "../../formats/projection.ts";
import { isDebugging } from "../../util/debugging.ts";
import {
  type AnalyzedFunction,
  getFunctionSource,
  listNodePaths,
  listReferences,
  type NodePath,
  type ParsedFunction,
  parseFunction,
} from "./syntax.ts";

export const ENTIRE_VALUE = Symbol("entire value");
/** A field of the parameter, or the parameter itself. */
export type AccessTarget = string | typeof ENTIRE_VALUE;

/** A reference that is passed to `emit` without being read. */
export interface PassThrough {
  readonly target: AccessTarget;
  /** The index of the `emit` argument, then the fields of the literals that contain the reference: `["1", "name"]`. */
  readonly destination: readonly string[];
}

export interface ParameterUsage {
  readonly reads: ReadonlySet<AccessTarget>;
  readonly passThroughs: readonly PassThrough[];
  /** The paths of the values that are read or passed to `emit`. An empty one is the parameter itself. */
  readonly paths: readonly FieldPath[];
}

const UNKNOWN_USAGE: ParameterUsage = { reads: new Set([ENTIRE_VALUE]), passThroughs: [], paths: [[]] };

const MAX_CACHED_USAGES = 100;
/** Keyed by source text, because each split evaluates the job's module again and gets new function objects. */
const usageCache = new Map<string, ParameterUsage>();

/** Analyzes parameter `index` of `callback`. `emitIndex` is the index of its `emit` parameter, if it has one. */
export async function analyzeParameter(
  callback: AnalyzedFunction,
  index: number,
  emitIndex?: number,
): Promise<ParameterUsage> {
  const cacheKey = `${index} ${emitIndex} ${getFunctionSource(callback)}`;
  const cached = usageCache.get(cacheKey);
  if (cached) return cached;
  const parsed = await parseFunction(callback);
  const usage = parsed ? findUsage(parsed, index, emitIndex) : UNKNOWN_USAGE;
  if (usageCache.size >= MAX_CACHED_USAGES) usageCache.clear();
  return usageCache.getOrInsert(cacheKey, usage);
}

/** `analyzeParameter` for a function that has been parsed. */
export function findUsage({ root }: ParsedFunction, index: number, emitIndex: number | undefined): ParameterUsage {
  if (root.params.some(({ type }) => type === "RestElement")) return UNKNOWN_USAGE;
  // The default value of another parameter can refer to this one.
  const otherParameters = root.params.filter((_, position) => position !== index && position !== emitIndex);
  const references = [...otherParameters, root.body].flatMap((node) => listReferences(node, [root]));
  if (references.some(({ name }) => name === "arguments" || name === "eval")) return UNKNOWN_USAGE;
  // Under `with`, any name may resolve to a property. A debugger must show the entire record.
  const isOpaque = ([node]: NodePath) => node!.type === "WithStatement" || node!.type === "DebuggerStatement";
  if (isDebugging() || listNodePaths(root).some(isOpaque)) return UNKNOWN_USAGE;
  const parameter = root.params[index];
  const bindings = parameter === undefined ? new Map<string, AccessTarget>() : getBindings(parameter);
  const emit = emitIndex === undefined ? undefined : root.params[emitIndex];
  if (bindings === undefined || (emit !== undefined && emit.type !== "Identifier")) return UNKNOWN_USAGE;

  // If `emit` appears other than as a callee, it may have been reassigned or shadowed.
  const isEmitOnlyCalled = references.every(({ name, path }) => name !== emit?.name || isCallee(path));
  const emitName = isEmitOnlyCalled ? emit?.name : undefined;
  const reads = new Set<AccessTarget>();
  const passThroughs: PassThrough[] = [];
  const paths: FieldPath[] = [];
  for (const { name, path } of references) {
    const bound = bindings.get(name);
    if (bound === undefined) continue;
    paths.push(...listAccessedPaths(path, bound === ENTIRE_VALUE ? [] : [bound]));
    const field = bound === ENTIRE_VALUE ? getAccessedField(path) : undefined;
    const target = field ?? bound;
    const destination = findEmitDestination(field === undefined ? path : path.slice(1), emitName);
    if (destination) passThroughs.push({ target, destination });
    else for (const read of (bound === ENTIRE_VALUE && getDestructuredFields(path)) || [target]) reads.add(read);
  }
  return { reads, passThroughs, paths };
}

/** The target of each name in `pattern`. Undefined if the pattern has a default value, nesting or a rest element. */
function getBindings(pattern: AnyNode): Map<string, AccessTarget> | undefined {
  if (pattern.type === "Identifier") return new Map([[pattern.name, ENTIRE_VALUE]]);
  if (pattern.type !== "ObjectPattern") return undefined;
  const bindings = new Map<string, AccessTarget>();
  for (const property of pattern.properties) {
    if (property.type !== "Property" || property.value.type !== "Identifier") return undefined;
    const field = getPropertyName(property);
    if (field === undefined || field in Array.prototype) return undefined;
    bindings.set(property.value.name, field);
  }
  return bindings;
}

function getPropertyName({ computed, key }: { computed: boolean; key: AnyNode }): string | undefined {
  if (key.type === "Literal") return String(key.value);
  return computed ? undefined : (key as Identifier).name;
}

function isCallee([node, parent, ...ancestors]: NodePath): boolean {
  // `(record?.method)()` still passes `record` as `this`.
  if (parent?.type === "ChainExpression") return isCallee([parent, ...ancestors]);
  return (parent?.type === "CallExpression" && parent.callee === node) || parent?.type === "TaggedTemplateExpression";
}

/** The field in `record.field`. Undefined for a method call, which passes the entire record as `this`. */
function getAccessedField(path: NodePath): string | undefined {
  const [node, parent] = path;
  if (parent?.type !== "MemberExpression" || parent.object !== node || isCallee(path.slice(1))) return undefined;
  const field = getPropertyName({ computed: parent.computed, key: parent.property });
  return field === undefined || field in Array.prototype ? undefined : field;
}

/** Extends `prefix`, which leads to the value of an expression, by the fields that are accessed on that expression. */
function listAccessedPaths(path: NodePath, prefix: FieldPath): FieldPath[] {
  const field = getAccessedField(path);
  if (field !== undefined) return listAccessedPaths(path.slice(1), [...prefix, field]);
  const fields = getDestructuredFields(path);
  return fields?.length ? fields.map((each) => [...prefix, each as string]) : [prefix];
}

/** The fields in `const { a, b } = record`. */
function getDestructuredFields([node, parent]: NodePath): AccessTarget[] | undefined {
  const isDestructured =
    parent?.type === "VariableDeclarator" && parent.init === node && parent.id.type === "ObjectPattern";
  const bindings = isDestructured ? getBindings(parent.id) : undefined;
  return bindings && [...bindings.values()];
}

/** An accessor or a method, whether own or inherited through `__proto__`, can read every property through `this`. */
function hasOnlyDataProperties(node: AnyNode): boolean {
  return (
    node.type === "ObjectExpression" &&
    node.properties.every(
      (property) =>
        property.type === "SpreadElement" ||
        (property.value.type !== "FunctionExpression" && getPropertyName(property) !== "__proto__"),
    )
  );
}

/**
 * The `PassThrough.destination` of an expression. Undefined unless only literals are between it and a call of `emitName`,
 * and that call is not in a nested function, which could run after the record has been overwritten.
 */
function findEmitDestination([node, parent, ...ancestors]: NodePath, emitName?: string): string[] | undefined {
  const appendMember = (member: string | undefined, literalPath: NodePath) => {
    const outer = member === undefined ? undefined : findEmitDestination(literalPath, emitName);
    return outer && [...outer, member!];
  };
  const getIndexIn = (items: readonly (AnyNode | null)[]) =>
    items.some((item) => item?.type === "SpreadElement") ? undefined : String(items.indexOf(node!));
  if (parent?.type === "Property" && parent.value === node)
    return hasOnlyDataProperties(ancestors[0]!) ? appendMember(getPropertyName(parent), ancestors) : undefined;
  if (parent?.type === "ArrayExpression") return appendMember(getIndexIn(parent.elements), [parent, ...ancestors]);
  if (parent?.type !== "CallExpression" || parent.callee.type !== "Identifier" || parent.callee.name !== emitName)
    return undefined;
  const index = getIndexIn(parent.arguments);
  const isNested = ancestors.slice(0, -1).some(({ type }) => /Function|Class/.test(type));
  return index === undefined || isNested ? undefined : [index];
}
