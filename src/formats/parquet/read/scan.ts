// The vectorized scan: selects the rows of a window that pass the predicate, and only then decodes their other columns
// (late materialization). A batch is the part of the selection for which every column has its pages loaded.
//
// A row is a bad record if any declared field is invalid, even if it fails the predicate. So a window is first validated,
// unless the statistics do that. If validation or the predicate throws, all its rows are left to `readRecord`.
import { bind, type Code, createVariable, js, splitStatements } from "../../../codegen/code.ts";
import { compileCode } from "../../../codegen/compile.ts";
import type { ReadableFile } from "../../../storage/file-system.ts";
import { generateComposite } from "../../../types/composite-code.ts";
import { clamp } from "../../../util/numbers.ts";
import type { ReadSchema } from "../../format.ts";
import type { RecordSource, SourceCode } from "../../record-source.ts";
import { BatchFilter } from "./batch-filter.ts";
import { createProof, type ValidityProof } from "./column-pruning.ts";
import { type ColumnReader, createColumnReader, type FlatColumnReader, Selection } from "./column-readers.ts";
import type { RowGroup } from "./footer.ts";
import { MAX_WINDOW_ROWS } from "./page-reader.ts";
import { type FieldBinding, type LeafNode, listLeaves, type SchemaNode } from "./schema.ts";
import { createGroupFilter } from "./statistics.ts";

/** The vectors of a window stay in the L2 cache. It also limits the bad records that are buffered for one batch. */
const MAX_WINDOW_CELLS = 2 ** 16;
const MIN_WINDOW_ROWS = 256;

const ALL_ROWS = Int32Array.from({ length: MAX_WINDOW_ROWS }, (_, row) => row);

/** A column to read. Without a `type`, its values are JSON text. */
export type ScanField = FieldBinding | { readonly name: string; readonly node: SchemaNode; readonly type?: undefined };

interface ScanColumn {
  readonly name: string;
  readonly field: ScanField;
  readonly isRequired: boolean;
  readonly isSlice: boolean;
  readonly isProvenValid: ValidityProof;
  /** Creates the reader on first use. Most columns that are not required never need one. */
  getReader(): ColumnReader;
}

/** The columns to decode in the row groups whose statistics prove the same columns valid. */
interface GroupPlan {
  /** The columns whose values no later step would validate. */
  readonly validated: readonly ColumnReader[];
  /** Reads the first `count` rows of `validated`. */
  readonly validate: (count: number) => void;
  /** The columns to load before selecting. */
  readonly windowColumns: readonly ColumnReader[];
  /** The columns of `readRecord`, which also has those that it must validate. */
  readonly recordColumns: readonly ColumnReader[];
  readonly readRecord: (row: number) => object;
}

/** Holds no state of a file but its loaded pages, so it can read any file with the same columns. */
export class Scan implements RecordSource {
  /** The current batch: its next position in `selection`, and its end. */
  position = 0;
  end = 0;
  /** True if the rows of the window are valid and pass the predicate, as far as the statistics prove or the scan checked. */
  private isClean = true;
  /** True if the scan evaluates every term of the predicate that is not redundant. */
  private readonly appliesPredicate: boolean;
  readonly selection: Selection;
  private group: RowGroup | undefined = undefined;
  private plan: GroupPlan | undefined = undefined;
  private isGroupSkipped = false;
  private isRecordDecoded = false;
  private readonly plans = new Map<string, GroupPlan>();
  private readonly columns: readonly ScanColumn[];
  /** The columns of the fused loop's records, without the predicate's exclusive ones. */
  private readonly outputs: readonly ScanColumn[];
  private readonly outputReaders: readonly ColumnReader[];
  private readonly filters: readonly BatchFilter[];
  private readonly groupFilters: readonly ((group: RowGroup) => boolean)[];

  constructor(fields: readonly ScanField[], { requiredColumns, acceptsSlice, predicate }: ReadSchema) {
    const windowRowCount = Math.floor(MAX_WINDOW_CELLS / (requiredColumns?.size ?? fields.length));
    const selection = new Selection(clamp(windowRowCount, MIN_WINDOW_ROWS, MAX_WINDOW_ROWS));
    selection.rows.set(ALL_ROWS.subarray(0, selection.rows.length));
    this.selection = selection;
    this.columns = fields.map((field) => {
      const { name, node, type } = field;
      let reader: ColumnReader | undefined;
      return {
        name,
        field,
        isRequired: requiredColumns?.has(name) !== false,
        isSlice: type?.descriptor.kind === "text" && acceptsSlice?.(name) === true,
        isProvenValid: type ? createProof(node, type) : () => true,
        getReader: () => (reader ??= createColumnReader(node, selection, type, acceptsSlice?.(name))),
      };
    });

    const flatColumns = new Map(
      this.columns.filter(({ field }) => field.node.kind === "leaf").map((column) => [column.name, column]),
    );
    const terms = (predicate?.terms ?? []).filter(({ columns }) => columns.every((name) => flatColumns.has(name)));
    // A term of one column is cheaper, since it can use a dictionary. Of those, the redundant ones come last.
    terms.sort(
      (a, b) => a.columns.length - b.columns.length || Number(a.isRedundant === true) - Number(b.isRedundant === true),
    );
    const getFlatReader = (name: string) => flatColumns.get(name)!.getReader() as FlatColumnReader;
    this.filters = terms.map((term) => new BatchFilter(term, term.columns.map(getFlatReader), selection));
    this.groupFilters = terms.map((term) =>
      createGroupFilter(term, flatColumns.get(term.columns[0]!)!.field as FieldBinding),
    );
    this.appliesPredicate = predicate?.terms.every((term) => term.isRedundant || terms.includes(term)) === true;
    this.outputs = this.columns.filter(
      ({ name, isRequired }) => isRequired && !(this.appliesPredicate && predicate!.exclusiveColumns.has(name)),
    );
    this.outputReaders = this.outputs.map((column) => column.getReader());
  }

  /** Selects from the rows of `group` that start at `start`. Returns the end of the window, which is at most `maxEnd`. */
  async selectWindow(file: ReadableFile, group: RowGroup, start: number, maxEnd: number): Promise<number> {
    const { selection } = this;
    if (group !== this.group) this.startGroup(group);
    const { windowColumns } = this.plan!;
    this.position = this.end = selection.count = 0;
    if (this.isGroupSkipped) return maxEnd;
    let end = Math.min(maxEnd, start + selection.rows.length);
    for (const column of windowColumns) {
      const loading = column.seek(file, group, start);
      if (loading) await loading;
      end = Math.min(end, column.end);
    }
    this.selectAll(start, end);
    this.isClean = this.filterWindow(group);
    if (!this.isClean) this.selectAll(start, end);
    return end;
  }

  get hasNextBatch(): boolean {
    return this.end < this.selection.count;
  }

  async loadBatch(file: ReadableFile): Promise<void> {
    const { rows, firstRow, count } = this.selection;
    const start = this.end;
    let endRow = Infinity;
    for (const column of this.outputReaders) {
      const loading = column.seek(file, this.group!, firstRow + rows[start]!);
      if (loading) await loading;
      endRow = Math.min(endRow, column.end);
    }
    let end = Math.min(count, start + endRow - firstRow - rows[start]!) | 0;
    while (firstRow + rows[end - 1]! >= endRow) end--;
    for (const column of this.outputReaders) column.decode(start, end);
    this.position = start;
    this.end = end;
    this.isRecordDecoded = false;
  }

  canScan(): boolean {
    return this.isClean;
  }

  generateCode(): SourceCode {
    const [position, end, row] = [createVariable("position"), createVariable("end"), createVariable("row")];
    const scan = bind(this, "scan");
    return {
      prologue: js`let ${position} = ${scan}.position;
        const ${end} = ${scan}.end;`,
      position,
      hasNext: js`${position} < ${end}`,
      savePosition: js`${scan}.position = ${position};`,
      statements: js`const ${row} = ${bind(this.selection.rows, "rows")}[${position}++];`,
      record: generateRecord(this.outputs, row),
      appliesPredicate: this.appliesPredicate,
      hasDictionaryIds: this.outputs.some(({ isSlice }) => isSlice),
    };
  }

  /** Returns the next record of the batch, with all required columns. */
  readRecord(): object {
    const { recordColumns, readRecord } = this.plan!;
    if (!this.isRecordDecoded)
      for (const column of recordColumns)
        if (!this.outputReaders.includes(column)) column.decode(this.position, this.end);
    this.isRecordDecoded = true;
    return readRecord(this.selection.rows[this.position++]!);
  }

  /** Returns the columns that the scan may read in `group`. */
  listLeaves(group: RowGroup): LeafNode[] {
    const unproven = this.listUnproven(group);
    if (this.canSkipGroup(group, unproven)) return [];
    return this.listDecoded(unproven).flatMap(({ field }) => listLeaves(field.node));
  }

  release(): void {
    for (const { recordColumns } of this.plans.values()) for (const column of recordColumns) column.release();
    this.group = undefined;
  }

  private startGroup(group: RowGroup): void {
    const unproven = this.listUnproven(group);
    this.plan = this.plans.getOrInsertComputed(JSON.stringify(unproven.map(({ name }) => name)), () =>
      this.createPlan(unproven),
    );
    this.isGroupSkipped = this.canSkipGroup(group, unproven);
    this.group = group;
  }

  /** Without filters, a record is built from every row, which validates its columns. */
  private listUnproven(group: RowGroup): ScanColumn[] {
    const hasFilters = this.filters.length > 0;
    return this.columns.filter(
      (column) => (hasFilters || !this.outputs.includes(column)) && !column.isProvenValid(group),
    );
  }

  private canSkipGroup(group: RowGroup, unproven: readonly ScanColumn[]): boolean {
    return unproven.length === 0 && !this.groupFilters.every((mayMatch) => mayMatch(group));
  }

  private listDecoded(unproven: readonly ScanColumn[]): ScanColumn[] {
    return this.columns.filter((column) => column.isRequired || unproven.includes(column));
  }

  private createPlan(unproven: readonly ScanColumn[]): GroupPlan {
    const validated = unproven.map((column) => column.getReader());
    const decoded = this.listDecoded(unproven);
    return {
      validated,
      validate: compileCode(
        "parquet()",
        js`function validate(count) {
        ${splitStatements(
          "validateColumns",
          validated.map((column) => js`for (let row = 0; row < count; row++) ${column.generateRead(js`row`)};`),
          js`count`,
        )}
      }`,
      ),
      windowColumns: [...new Set([...validated, ...this.filters.flatMap(({ columns }) => columns)])],
      recordColumns: decoded.map((column) => column.getReader()),
      readRecord: compileCode(
        "parquet()",
        js`function readRecord(row) { return ${generateRecord(decoded, js`row`)}; }`,
      ),
    };
  }

  private selectAll(start: number, end: number): void {
    const { selection } = this;
    selection.firstRow = start;
    selection.count = (end - start) | 0;
    if (this.filters.length > 0) selection.rows.set(ALL_ROWS.subarray(0, selection.count));
  }

  /** Returns false if a value throws. */
  private filterWindow(group: RowGroup): boolean {
    const { selection } = this;
    try {
      for (const column of this.plan!.validated) column.decode(0, selection.count);
      this.plan!.validate(selection.count);
      const windowCount = (group.end - group.start) / selection.count;
      for (const filter of this.filters) if (selection.count > 0) filter.apply(selection.count * windowCount);
      return true;
    } catch {
      return false;
    }
  }
}

function generateRecord(columns: readonly ScanColumn[], row: Code): Code {
  return generateComposite({ kind: "record", fields: columns }, (column) => column.getReader().generateRead(row), row);
}
