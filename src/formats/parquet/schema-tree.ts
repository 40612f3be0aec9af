/** The leaves of a reader's or a writer's schema tree, in the order of their column chunks. */
export function listTreeLeaves<Node extends { children: Node[] }>(node: Node): Node[] {
  return node.children.length === 0 ? [node] : node.children.flatMap(listTreeLeaves);
}
