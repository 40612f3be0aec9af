// Parses the source of a job's callbacks, for the analyses in this directory.
import type { AnyNode, ArrowFunctionExpression, FunctionExpression } from "acorn";
import { listChildNodes } from "../../codegen/scope-analysis.ts";

export type AnalyzedFunction = (...parameters: never[]) => unknown;

export interface ParsedFunction {
  readonly root: ArrowFunctionExpression | FunctionExpression;
  /** The text that the offsets of the nodes refer to. */
  readonly source: string;
}

/** A node, followed by its ancestors up to the function. */
export type NodePath = readonly AnyNode[];

export const loadParser = async () => await import("acorn");

export function getFunctionSource(callback: AnalyzedFunction): string {
  return Function.prototype.toString.call(callback);
}

/** Returns undefined for a bound or native function, which has no source. */
export async function parseFunction(callback: AnalyzedFunction): Promise<ParsedFunction | undefined> {
  const { parseExpressionAt } = await loadParser();
  // The source of a method parses only inside an object literal.
  for (const source of [getFunctionSource(callback), `{${getFunctionSource(callback)}}`]) {
    try {
      const node = parseExpressionAt(source, 0, { ecmaVersion: "latest" });
      const method = node.type === "ObjectExpression" ? node.properties[0] : undefined;
      const root = method?.type === "Property" ? method.value : node;
      const isFunction = root.type === "ArrowFunctionExpression" || root.type === "FunctionExpression";
      if (node.end === source.length && isFunction) return { root, source };
    } catch {}
  }
  return undefined;
}

/** The paths of `node` and its descendants, without property names and labels. */
export function listNodePaths(node: AnyNode, ancestors: NodePath = []): NodePath[] {
  const path = [node, ...ancestors];
  return [path, ...listChildNodes(node).flatMap((child) => listNodePaths(child, path))];
}

/** Every identifier that names a variable. A declaration that shadows a name counts too, which is conservative. */
export function listReferences(node: AnyNode, ancestors: NodePath = []): { name: string; path: NodePath }[] {
  return listNodePaths(node, ancestors).flatMap((path) =>
    path[0]!.type === "Identifier" ? { name: path[0]!.name, path } : [],
  );
}
