// Finds callbacks whose source can be inlined into the fused map loop.
import type { AnyNode } from "acorn";
import { isDebugging } from "../../util/debugging.ts";
import { formatExcerpt } from "../../util/formatting.ts";
import { type AnalyzedFunction, listNodePaths, listReferences, parseFunction } from "./syntax.ts";

/**
 * A filter and projection of one record, as source text. The expressions refer to nothing but `parameter` and contain no
 * assignment, so they can be evaluated in any scope, and more than once.
 */
export interface InlineFunction {
  /** An identifier or a destructuring pattern. */
  readonly parameter: string;
  /** The record is dropped if this is falsy. Default: no record is dropped. */
  readonly condition?: string;
  /** The output expressions. If there are none, the output is the record itself. */
  readonly results: readonly string[];
}

const MAX_EXCERPT_LENGTH = 40;
const PURE_NODE_TYPE =
  /^(Literal|ObjectPattern|Template(Literal|Element)|(Array|Binary|Call|Chain|Conditional|Logical|Member|Object|Unary)Expression)$/;

/** Exactly one is set. `obstacle` completes "not fused, because". */
interface InliningResult {
  readonly inlined?: InlineFunction;
  readonly obstacle?: string;
}

const NOT_ONE_EMIT = { obstacle: "map is not a single emit(key, value), or one under an if" };

export async function extractInlinableMap(map: AnalyzedFunction): Promise<InlineFunction | undefined> {
  return (await analyzeInlining(map)).inlined;
}

/** Matches a `map` whose body is `emit(key, value)` or `if (condition) emit(key, value)`. The results are the two arguments. */
export async function analyzeInlining(map: AnalyzedFunction): Promise<InliningResult> {
  // A breakpoint in the original would never be reached.
  if (isDebugging()) return { obstacle: "a debugger is attached" };
  const parsed = await parseFunction(map);
  if (parsed === undefined) return { obstacle: "map is a bound or native function, which has no source" };
  if (parsed.root.async || parsed.root.generator) return { obstacle: "map is asynchronous" };
  const { root, source } = parsed;
  const [parameter, emit] = root.params;
  if (root.params.length > 2) return { obstacle: "map takes ctx" };
  if (emit?.type !== "Identifier") return NOT_ONE_EMIT;
  const body = unwrapStatement(root.body);
  const guard = body.type === "IfStatement" && !body.alternate ? body : undefined;
  const call = guard ? unwrapStatement(guard.consequent) : body;
  if (call.type !== "CallExpression" || call.arguments.length !== 2) return NOT_ONE_EMIT;
  if (call.callee.type !== "Identifier" || call.callee.name !== emit.name) return NOT_ONE_EMIT;

  const boundNames = listReferences(parameter!).map(({ name }) => name);
  // Names that start with `$` are reserved for the code generator.
  const isBound = (name: string) => boundNames.includes(name) && name !== emit.name && !name.startsWith("$");
  const paths = [parameter!, ...call.arguments, ...(guard ? [guard.test] : [])].flatMap((node) => listNodePaths(node));
  const getText = ({ start, end }: AnyNode) => source.slice(start, end);
  const impure = paths.find(([node]) => !isPure(node!, isBound))?.[0];
  if (impure) {
    const text = formatExcerpt(getText(impure).replace(/\s+/g, " "), MAX_EXCERPT_LENGTH);
    return {
      obstacle: impure.type === "Identifier" ? `map uses ${text}, which is not its record` : `map contains ${text}`,
    };
  }
  const condition = guard && getText(guard.test);
  return { inlined: { parameter: getText(parameter!), condition, results: call.arguments.map(getText) } };
}

/** Strips single-statement blocks and an expression statement from around `node`. */
function unwrapStatement(node: AnyNode): AnyNode {
  if (node.type === "BlockStatement" && node.body.length === 1) return unwrapStatement(node.body[0]!);
  return node.type === "ExpressionStatement" ? node.expression : node;
}

function isPure(node: AnyNode, isBound: (name: string) => boolean): boolean {
  if (node.type === "Identifier") return isBound(node.name);
  return node.type === "Property" ? !node.computed : PURE_NODE_TYPE.test(node.type);
}
