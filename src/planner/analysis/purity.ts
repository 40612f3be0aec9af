// Purity analysis: whether code can be evaluated ahead of time, or not at all, with no observable difference. It is
// conservative: every call must be of a built-in that has no side effects and gives equal results for equal arguments.
import type { AnyNode, CallExpression, NewExpression } from "acorn";
import { listNodePaths, type NodePath } from "./syntax.ts";

/** The globals that pure code may call, or whose methods it may call. */
export const PURE_GLOBALS = ["Number", "String", "Boolean", "BigInt", "parseInt", "parseFloat", "Math", "Date"];

const PURE_NODE_TYPE = new RegExp(
  "^(Identifier|Literal|Property|SpreadElement|Template(Literal|Element)|(Array|Object)Pattern|Variable(Declaration|Declarator)" +
    "|(Block|Empty|Expression|If|Return)Statement" +
    "|(Array|ArrowFunction|Binary|Chain|Conditional|Function|Logical|Member|Object|Sequence)Expression)$",
);
const PURE_METHOD = new RegExp(
  "^(at|slice|substring|split|join|trim|pad(Start|End)|to(Lower|Upper)Case|toString|toISOString|normalize|localeCompare" +
    "|includes|indexOf|(starts|ends)With|has|get|getTime|get(UTC)?(FullYear|Month|Date|Day|Hours)" +
    "|abs|floor|ceil|round|trunc|min|max|isInteger|isFinite|isNaN|UTC)$",
);
/** Their argument is called, so it must be a function whose source is analyzed too. */
const HIGHER_ORDER_METHOD = /^(some|every)$/;

/** `isAllowedCall` names further calls that count as pure. Their arguments are still analyzed. */
export function isPure(root: AnyNode, isAllowedCall?: (call: CallExpression) => boolean): boolean {
  return listNodePaths(root).every(([node]: NodePath) => {
    if (node!.type === "CallExpression") return isPureCall(node) || isAllowedCall?.(node) === true;
    if (node!.type === "NewExpression") return isPureConstruction(node);
    if (node!.type === "UnaryExpression") return node.operator !== "delete";
    if ("async" in node! && (node.async || node.generator)) return false;
    return PURE_NODE_TYPE.test(node!.type);
  });
}

function isPureCall({ callee, arguments: [argument] }: CallExpression): boolean {
  // `Date()` returns the current time.
  if (callee.type === "Identifier") return callee.name !== "Date" && PURE_GLOBALS.includes(callee.name);
  if (callee.type !== "MemberExpression" || callee.computed || callee.property.type !== "Identifier") return false;
  const { name } = callee.property;
  if (HIGHER_ORDER_METHOD.test(name)) return argument?.type === "ArrowFunctionExpression";
  // A captured regular expression may carry its `lastIndex` from call to call.
  return name === "test" ? callee.object.type === "Literal" : PURE_METHOD.test(name);
}

function isPureConstruction({ callee, arguments: [argument] }: NewExpression): boolean {
  const isDate = callee.type === "Identifier" && callee.name === "Date";
  return isDate && argument !== undefined && argument.type !== "SpreadElement";
}
