// Finds the filters of a plan that can prune the directories of a source.
import { createRowFilter, type PartitionFilter } from "../planner/tables/partition-pruning.ts";
import { UncopyableError } from "./capture/errors.ts";
import { restoreValue } from "./capture/snapshot.ts";
import { type DatasetSource, type Expression, type LogicalNode, listNodes } from "./logical-plan.ts";
import { getReadColumns } from "./planner/expressions.ts";

/** Whether a node outputs the column `name` unchanged, for each row that it keeps regardless of the other rows. */
type ColumnTest = (name: string) => boolean;

/** A directory is pruned only if a filter excludes it on every path from `source` to `root`. */
export async function createSourceFilter(
  root: LogicalNode,
  source: DatasetSource,
): Promise<PartitionFilter | undefined> {
  const nodes = listNodes(root);
  const filters = await createFilters(
    root,
    nodes.filter((node) => node.kind === "filter"),
  );
  if (filters.size === 0) return undefined;
  // The id of a sorted row, from which `sample` and `shuffle` draw, depends on the rows before it.
  const usesRowIds = nodes.some(({ kind }) => kind === "sample" || kind === "shuffle");
  const preservesColumn = new Map<LogicalNode, ColumnTest>();
  for (const node of nodes) {
    if (node.kind === "union" || filters.has(node)) preservesColumn.set(node, () => true);
    else if (node.kind === "select") preservesColumn.set(node, (name) => node.columns.includes(name));
    else if (node.kind === "filter") preservesColumn.set(node, await findUntouchedColumns([node.callback]));
    else if (node.kind === "sort" && !usesRowIds)
      preservesColumn.set(node, await findUntouchedColumns(node.order.map(({ expression }) => expression)));
  }
  const sourceNodes = nodes.filter((node) => node.kind === "source" && node.source === source);

  return (values) => {
    // For each node that the rows reach, the columns that still have `values` on every path.
    const knownNames = new Map(sourceNodes.map((node) => [node, new Set(values.keys())]));
    for (const node of nodes) {
      const inputNames = node.inputs.flatMap((input) => knownNames.get(input) ?? []);
      if (inputNames.length === 0) continue;
      const names = [...inputNames.reduce((common, each) => common.intersection(each))];
      if (filters.get(node)?.(new Map(names.map((name) => [name, values.get(name)])))) continue;
      if (!preservesColumn.has(node)) return false;
      knownNames.set(node, new Set(names.filter(preservesColumn.get(node)!)));
    }
    return !knownNames.has(root);
  };
}

/** A callback may modify any column that it can reach. */
async function findUntouchedColumns(expressions: readonly Expression[]): Promise<ColumnTest> {
  const columns = await getReadColumns(...expressions.filter((expression) => typeof expression !== "string"));
  return (name) => columns !== "all" && !columns.has(name);
}

/** The callbacks are those of the action's snapshot, since the caller may have changed their variables by now. */
async function createFilters(
  root: LogicalNode,
  nodes: readonly LogicalNode<"filter">[],
): Promise<Map<LogicalNode, PartitionFilter>> {
  const filters = new Map<LogicalNode, PartitionFilter>();
  try {
    const callbacks =
      nodes.length > 0
        ? await restoreValue(
            root,
            nodes.map(({ callback }) => callback),
          )
        : [];
    for (const [index, callback] of callbacks.entries()) {
      const filter = await createRowFilter(callback);
      if (filter) filters.set(nodes[index]!, filter);
    }
  } catch (error) {
    // The run then uses the original callbacks, whose variables may change while it runs.
    if (!(error instanceof UncopyableError)) throw error;
  }
  return filters;
}
