// The header of a table, and the matching of column names.
import { createJobError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";

/** The column names and dialect of one input. Plain data: the driver reads it once, and sends it to every task. */
export interface TableHeader {
  readonly columns: readonly string[];
  /** The header line, verbatim, without its line terminator. Absent if the file has no header. */
  readonly line?: string;
  readonly delimiter: number;
  /** -1 if quoting is disabled. */
  readonly quote: number;
  /** For the output of a stage with several inputs: the headers of its other rows, which are interned with this one. */
  readonly otherHeaders?: readonly TableHeader[];
}

const MAX_LISTED_NAMES = 40;
const FNV_PRIME = 0x01000193;

/** Names that differ only in case, Unicode normalization, spaces, `_` and `-` have the same result. */
export function normalizeColumnName(name: string): string {
  return name
    .normalize()
    .toLowerCase()
    .replace(/[\s_-]/g, "");
}

/** The returned function gives the indexes of the columns that equal `name` or, if none does, its normalized form. */
export function createColumnFinder(columns: readonly string[]): (name: string) => number[] {
  const byExactName = Map.groupBy(columns.keys(), (index) => columns[index]!);
  let byNormalizedName: typeof byExactName | undefined;
  return (name) => {
    if (byExactName.has(name)) return byExactName.get(name)!;
    byNormalizedName ??= Map.groupBy(columns.keys(), (index) => normalizeColumnName(columns[index]!));
    return byNormalizedName.get(normalizeColumnName(name)) ?? [];
  };
}

export function formatNameList(names: readonly string[]): string {
  const more = names.length > MAX_LISTED_NAMES ? ` and ${names.length - MAX_LISTED_NAMES} more` : "";
  return names.slice(0, MAX_LISTED_NAMES).map(formatValue).join(", ") + more;
}

/** Returns the first of `headers`, with the distinct others as its `otherHeaders`. */
export function mergeHeaders(headers: readonly (TableHeader | null)[]): TableHeader | undefined {
  const headersBySignature = new Map<string, TableHeader>();
  for (const { otherHeaders = [], ...header } of headers.filter((each) => each !== null))
    for (const each of [header, ...otherHeaders]) headersBySignature.getOrInsert(getSignature(each), each);
  const [first, ...otherHeaders] = headersBySignature.values();
  return first && otherHeaders.length > 0 ? { ...first, otherHeaders } : first;
}

function getSignature({ columns, delimiter, quote }: TableHeader): string {
  return JSON.stringify([columns, delimiter, quote]);
}

const headersById = new Map<number, InternedHeader>();

/**
 * One instance for each distinct header in a thread. A shuffled row carries only the `id`, which is a hash of the columns
 * and the dialect, and therefore the same in every thread.
 */
export class InternedHeader {
  readonly id: number;
  /** Without `line`, which can differ between the files and runs that share this instance. */
  readonly header: Omit<TableHeader, "line">;
  /** The text that `id` is the hash of. */
  private readonly signature: string;
  private readonly findColumns: (name: string) => number[];
  private readonly indexCache = new Map<string, number>();

  private constructor(id: number, header: TableHeader, signature: string) {
    this.id = id;
    this.header = header;
    this.signature = signature;
    this.findColumns = createColumnFinder(header.columns);
  }

  static intern(header: TableHeader): InternedHeader {
    for (const other of header.otherHeaders ?? []) InternedHeader.intern(other);
    const signature = getSignature(header);
    const id = Buffer.from(signature).reduce((hash, byte) => Math.imul(hash ^ byte, FNV_PRIME), 1);
    const interned = headersById.getOrInsertComputed(id, () => new InternedHeader(id, header, signature));
    if (interned.signature === signature) return interned;
    const [first, second] = [interned.header, header].map(({ columns }) => formatNameList(columns));
    throw createJobError(`The headers [${first}] and [${second}] have the same hash.`, "Rename a column in either.");
  }

  static getById(id: number): InternedHeader {
    const interned = headersById.get(id);
    if (interned !== undefined) return interned;
    throw createJobError(
      `Cannot decode t.row: header id 0x${(id >>> 0).toString(16)} is not registered in this stage.`,
      "Emit the row's fields as a t.record instead.",
    );
  }

  /** Throws unless `name` matches exactly one column. */
  indexOf(name: string): number {
    return this.indexCache.get(name) ?? this.resolveIndex(name);
  }

  private resolveIndex(name: string): number {
    const [index, ...otherIndexes] = this.findColumns(String(name));
    if (index === undefined || otherIndexes.length > 0) {
      const reason = `the row has ${index === undefined ? "no" : "more than one"} column ${formatValue(name)}`;
      throw createJobError(reason, `Its columns are ${formatNameList(this.header.columns)}.`);
    }
    this.indexCache.set(name, index);
    return index;
  }
}
