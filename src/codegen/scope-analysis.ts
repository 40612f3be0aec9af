// Lexical scope analysis of strict-mode JavaScript, on acorn's syntax trees.
import type { AnyNode } from "acorn";

/** The direct children of `node`, without the identifiers that are property names or labels. */
export function listChildNodes(node: AnyNode): AnyNode[] {
  const isComputed = "computed" in node && node.computed;
  const children: AnyNode[] = [];
  for (const role in node) {
    const member = Reflect.get(node, role);
    if (typeof member !== "object" || member === null) continue;
    if (role === "label" || role === "meta" || ((role === "key" || role === "property") && !isComputed)) continue;
    for (const child of Array.isArray(member) ? member : [member])
      if (typeof child?.type === "string") children.push(child);
  }
  return children;
}

/** The variables that `node` refers to and does not declare. */
export function findFreeVariables(node: AnyNode): Set<string> {
  if (node.type === "Identifier") return new Set([node.name]);
  const names = new Set(listChildNodes(node).flatMap((child) => [...findFreeVariables(child)]));
  for (const name of listDeclaredNames(node)) names.delete(name);
  return names;
}

/** The variables whose scope is `node`. */
export function listDeclaredNames(node: AnyNode): string[] {
  switch (node.type) {
    case "ArrowFunctionExpression":
      return [...node.params.flatMap(listBoundNames), ...listHoistedNames(node.body)];
    case "FunctionExpression":
    case "FunctionDeclaration":
      return ["arguments", ...[node.id, ...node.params].flatMap(listBoundNames), ...listHoistedNames(node.body)];
    case "ClassExpression":
      return listBoundNames(node.id);
    case "CatchClause":
      return listBoundNames(node.param);
    case "Program":
    case "BlockStatement":
    case "StaticBlock":
      return node.body.flatMap(listDeclarationNames);
    case "SwitchStatement":
      return node.cases.flatMap(({ consequent }) => consequent.flatMap(listDeclarationNames));
    case "ForStatement":
      return listDeclarationNames(node.init);
    case "ForInStatement":
    case "ForOfStatement":
      return listDeclarationNames(node.left);
    default:
      return [];
  }
}

/** The names that `node` declares, if it is a declaration. */
function listDeclarationNames(node: AnyNode | null | undefined): string[] {
  if (node?.type === "VariableDeclaration") return node.declarations.flatMap(({ id }) => listBoundNames(id));
  return node?.type === "FunctionDeclaration" || node?.type === "ClassDeclaration" ? listBoundNames(node.id) : [];
}

/** The `var` declarations below `node`, outside nested functions. */
function listHoistedNames(node: AnyNode): string[] {
  if (node.type === "VariableDeclaration") return node.kind === "var" ? listDeclarationNames(node) : [];
  return node.type.includes("Function") ? [] : listChildNodes(node).flatMap(listHoistedNames);
}

function listBoundNames(pattern: AnyNode | null | undefined): string[] {
  if (!pattern) return [];
  if (pattern.type === "Identifier") return [pattern.name];
  if (pattern.type === "AssignmentPattern") return listBoundNames(pattern.left);
  if (pattern.type === "Property") return listBoundNames(pattern.value);
  return listChildNodes(pattern).flatMap(listBoundNames);
}
