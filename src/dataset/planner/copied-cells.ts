// Late materialization for CSV output. It traces each written column back through filters, projections and joins, and
// finds the runs of adjacent ones that come unchanged from one row: of a scan, or of the side that a join stores. Each run
// reaches the writer as a `CellRange`, outside the row, so that its values are not encoded, decoded and printed one by one.
import { canBeInCellRange } from "../../formats/csv/cell-ranges.ts";
import type { CellRange, InputFormat, OutputFormat } from "../../formats/format.ts";
import { createRecordType } from "../../types/t.ts";
import type { Field } from "../../types/type.ts";
import type { LogicalNode } from "../logical-plan.ts";
import { findColumnSide } from "../operators/join.ts";
import type { WriteLayout } from "../operators/write.ts";
import { analyzeProjection, getReadColumns } from "./expressions.ts";
import type { MapStream, PlanContext, StoredCells } from "./physical-plan.ts";

/** Where a column's value last was in bytes: in the files of a scan, or among the rows of a join's input `side`. */
interface ColumnOrigin {
  readonly node: LogicalNode;
  readonly side?: number;
  readonly column: string;
}

/** The joins that may be an origin. A stage boundary lies between a sort-merge join and any later join. */
type AllowedJoins = "all" | "hash" | "none";

export class CopiedCells {
  readonly storedCellsByJoin = new Map<LogicalNode, StoredCells[]>();
  private readonly rangesByScan = new Map<LogicalNode, CellRange[]>();
  private readonly context: PlanContext;
  private readonly consumerCounts: ReadonlyMap<LogicalNode, number>;

  constructor(context: PlanContext, consumerCounts: ReadonlyMap<LogicalNode, number>) {
    this.context = context;
    this.consumerCounts = consumerCounts;
  }

  /** Returns the format that writes the rows of `root` in place of `format`, and the columns that it reads, if it differs. */
  async planOutput(root: LogicalNode, format: OutputFormat, layout: WriteLayout) {
    const { columns } = this.context.getSchema(root);
    // These layouts add a stage, which a range cannot cross.
    const addsStage =
      layout.partitionColumns?.length ||
      layout.maxFileSize !== undefined ||
      (layout.isSingleFile && layout.isCompressed);
    if (!format.acceptsCellRanges || format.value || columns === undefined || addsStage) return undefined;
    const names = [...columns.keys()];
    // The writer quotes a first cell that equals its column's name.
    const startsWithText = columns.get(names[0]!)?.descriptor.kind === "text";
    const cellRanges = await this.planRanges(root, names.slice(+startsWithText), "all");
    if (cellRanges.length === 0) return undefined;
    const readColumns = new Set(listReadColumns(names, cellRanges));
    const withType: OutputFormat["withType"] = (type) => {
      const typed = format.withType!(type);
      const { fields } = type!.descriptor as { fields: readonly Field[] };
      return {
        ...typed,
        value: createRecordType(fields.filter(({ name }) => readColumns.has(name))),
        openWriter: (request) => typed.openWriter({ ...request, cellRanges }),
      };
    };
    return { format: { ...format, withType }, columns: readColumns };
  }

  /** Makes the readers of `scan` set its ranges. */
  addScanRanges(scan: LogicalNode, stream: MapStream): MapStream {
    const cellRanges = this.rangesByScan.get(scan);
    if (cellRanges === undefined) return stream;
    const addRanges = (format: InputFormat<unknown>): InputFormat<unknown> => ({
      ...format,
      openReader(request) {
        for (const range of cellRanges) range.text = undefined;
        return format.openReader({ ...request, cellRanges });
      },
    });
    return { ...stream, branches: stream.branches.map((branch) => ({ ...branch, format: addRanges(branch.format) })) };
  }

  /** Returns the ranges among the adjacent columns `names` of `node`, and registers each with its origin. */
  private async planRanges(node: LogicalNode, names: readonly string[], joins: AllowedJoins): Promise<CellRange[]> {
    const runs: { names: string[]; origins: (ColumnOrigin | undefined)[] }[] = [];
    for (const name of names) {
      const origin = await this.traceColumn(node, name, joins);
      if (!this.areAdjacent(runs.at(-1)?.origins.at(-1), origin)) runs.push({ names: [], origins: [] });
      runs.at(-1)!.names.push(name);
      runs.at(-1)!.origins.push(origin);
    }
    const ranges: CellRange[] = [];
    for (const { names: columns, origins } of runs.filter(({ origins }) => origins.length > 1)) {
      const { node: origin, side } = origins[0]!;
      const inputColumns = origins.map((each) => each!.column);
      const range = { columns, inputColumns, isAlwaysSet: side !== undefined, text: undefined };
      ranges.push(range);
      if (side === undefined) this.rangesByScan.getOrInsert(origin, []).push(range);
      else {
        const input = origin.inputs[side]!;
        const inputRanges = await this.planRanges(input, inputColumns, "hash");
        const fields = inputColumns.map((name) => ({ name, type: this.context.getSchema(input).columns!.get(name)! }));
        const readColumns = listReadColumns(inputColumns, inputRanges);
        this.storedCellsByJoin.getOrInsert(origin, []).push({ side, range, fields, inputRanges, readColumns });
      }
    }
    return ranges;
  }

  /** A file's columns are assumed to be in the order of its type. The reader checks that. */
  private areAdjacent(previous: ColumnOrigin | undefined, origin: ColumnOrigin | undefined): boolean {
    if (!previous || !origin || previous.node !== origin.node || previous.side !== origin.side) return false;
    const names = [...this.context.getSchema(origin.node).columns!.keys()];
    return origin.side !== undefined || names[names.indexOf(previous.column) + 1] === origin.column;
  }

  /** Only follows operators that share a pipeline with `node`, so that a range is read while its row is the current one. */
  private async traceColumn(node: LogicalNode, column: string, joins: AllowedJoins): Promise<ColumnOrigin | undefined> {
    const { context } = this;
    const type = context.getSchema(node).columns?.get(column);
    if (type === undefined || !canBeInCellRange(type) || (this.consumerCounts.get(node) ?? 1) > 1) return undefined;
    const input = node.inputs[0]!;
    switch (node.kind) {
      case "scan":
        return node.format.acceptsCellRanges ? { node, column } : undefined;
      case "select":
        return this.traceColumn(input, column, joins);
      case "filter":
        // A function that receives the row could modify it.
        if ((await getReadColumns(node.callback)) === "all") return undefined;
        return this.traceColumn(input, column, joins);
      case "map": {
        const mapPath = await analyzeProjection(node.callback);
        const isSource = (name: string) => mapPath?.([name]).some((path) => path.length === 1 && path[0] === column);
        const sources = [...(context.getSchema(input).columns?.keys() ?? [])].filter(isSource);
        // The callback reads the value, so a join would have to store it as well as its text.
        return sources.length === 1 ? this.traceColumn(input, sources[0]!, "none") : undefined;
      }
      case "join": {
        const { side, role } = findColumnSide(node, column, context) ?? {};
        if (role === "probe") return this.traceColumn(node.inputs[side!]!, column, joins === "none" ? joins : "hash");
        return (role === "build" && joins !== "none") || (role === "merge" && joins === "all")
          ? { node, side, column }
          : undefined;
      }
      default:
        return undefined;
    }
  }
}

/** Those of `names` whose values a writer with `ranges` can need. */
function listReadColumns(names: readonly string[], ranges: readonly CellRange[]): string[] {
  return names.filter((name) => !ranges.some(({ isAlwaysSet, columns }) => isAlwaysSet && columns.includes(name)));
}
