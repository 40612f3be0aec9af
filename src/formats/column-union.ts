// Union by name: the columns of files whose schemas differ.

import { formatNameList, normalizeColumnName } from "../types/header.ts";
import { LF } from "../util/ascii.ts";
import { createJobError } from "../util/errors.ts";
import { KB } from "../util/numbers.ts";
import type { ReadRequest } from "./format.ts";

const MAX_HEADER_BYTES = 8 * KB;

/**
 * Returns `earlierColumns`, then those of `columns` that are new. Throws if the two have none in common, because such a file
 * is more likely another table, or has no header.
 */
export function mergeColumnNames(earlierColumns: readonly string[], columns: readonly string[]): readonly string[] {
  if (columns === earlierColumns) return columns;
  const earlierNames = new Set(earlierColumns.map(normalizeColumnName));
  const newColumns = columns.filter((name) => !earlierNames.has(normalizeColumnName(name)));
  if (newColumns.length === 0) return earlierColumns;
  if (newColumns.length < columns.length) return [...earlierColumns, ...newColumns];
  throw createJobError(
    `this file's columns are ${formatNameList(columns)}, but the earlier files have none of them, only ${formatNameList(earlierColumns)}`,
    "If the file has no header, add one. If it is another table, read it separately.",
  );
}

/** Wraps `readHeader`, so that a file whose first line is the previous file's header is not sniffed: that is far slower. */
export function reuseEqualHeaders<Header>(
  readHeader: (request: ReadRequest) => Promise<Header | undefined>,
  getColumns: (header: Header) => readonly string[],
): (request: ReadRequest) => Promise<Header | undefined> {
  let previous: { line: string; header: Header } | undefined;
  return async (request) => {
    const head = request.buffer.subarray(0, MAX_HEADER_BYTES);
    const length = await request.file.read(head, 0);
    const line = head.toString("utf8", 0, head.subarray(0, length).indexOf(LF) + 1);
    if (line === previous?.line) return previous.header;
    const header = await readHeader(request);
    if (header && line && getColumns(header).every((name) => line.includes(name))) previous = { line, header };
    return header;
  };
}
