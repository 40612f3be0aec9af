// Reads selected fields of JSON Lines, at any depth, as byte ranges.
import { bind, js } from "../../codegen/code.ts";
import { parsePartitionPath } from "../../storage/partition-paths.ts";
import { splitFieldName } from "../../types/field-path.ts";
import { isPlainObject } from "../../types/type.ts";
import { COMMA, SPACE } from "../../util/ascii.ts";
import { ByteSink, type ByteSource, createPaddedSource } from "../../util/bytes.ts";
import { BadRecordError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import type { ReadRequest, RecordReader } from "../format.ts";
import type { MemberCode } from "../jsonl/object-scanner.ts";
import { createJsonLineParser, JsonObjectReader, type ObjectConverter } from "../jsonl/reader.ts";
import {
  BACKSLASH,
  CLOSE_OBJECT,
  findSpecialByte,
  NULL,
  OPEN_OBJECT,
  QUOTE,
  skipSpace,
  skipValue,
} from "../jsonl/tokens.ts";
import type { LineParser } from "../lines.ts";
import { mapRecords } from "../table-layout.ts";
import { type Cell, type CommandHeader, createTableRow, type TableRow } from "./cell.ts";

/** One way to find a dotted name in an object: in the member `name`, which is the value unless there are `inner` lookups. */
interface MemberLookup {
  readonly name: string;
  readonly nameBytes: Buffer;
  readonly inner: readonly MemberLookup[] | undefined;
}

/** With `keepsRows`, `TableRow.content` gains a member for each partition column that the line lacks. */
export async function openJsonCells(
  request: ReadRequest,
  names: readonly string[],
  keepsRows: boolean,
): Promise<RecordReader<TableRow<Cell>>> {
  const texts = parsePartitionPath(request.path);
  const partitions = (request.header as CommandHeader).partitionColumns.filter(
    ({ name }) => keepsRows || names.includes(name),
  );
  const converter = createCellConverter([...names, ...partitions.map(({ name }) => name)]);
  const reader = await new JsonObjectReader(request, converter).open();
  const members = partitions.flatMap(({ name, isLiteral }, index) => {
    const text = texts.get(name) ?? null;
    if (text === null) return [];
    const json = `${JSON.stringify(name)}:${isLiteral ? text : JSON.stringify(text)}`;
    return { cellIndex: names.length + index, isLiteral, text: toSourceRange(text), json: toSourceRange(json) };
  });
  if (members.length === 0) return reader;
  const line = new ByteSink();
  return mapRecords(reader, (row) => {
    line.length = 0;
    for (const { cellIndex, isLiteral, text, json } of members) {
      const cell = row.cells[cellIndex]!;
      if (!cell.isMissing) continue;
      cell.setRange(text.source, 0, text.length);
      cell.isJsonLiteral = isLiteral;
      if (!keepsRows) continue;
      if (line.length > 0 || writeOpenObject(line, row.content)) line.writeByte(COMMA);
      line.writeRange(json.source, 0, json.length);
    }
    if (line.length === 0) return row;
    line.writeByte(CLOSE_OBJECT);
    row.content.setRange(line, 0, line.length);
    return row;
  });
}

function toSourceRange(text: string): { source: ByteSource; length: number } {
  const bytes = Buffer.from(text);
  return { source: createPaddedSource(bytes), length: bytes.length };
}

/** Copies `object` without its closing brace. Returns whether it has any member. */
function writeOpenObject(sink: ByteSink, { source, start, end }: Cell): boolean {
  let last = source.bytes.lastIndexOf(CLOSE_OBJECT, end - 1) - 1;
  while (source.view.getUint8(last) <= SPACE) last--;
  sink.writeRange(source, start, last + 1);
  return source.view.getUint8(last) !== OPEN_OBJECT;
}

const parseJsonLine = createJsonLineParser();

/** Parses a line that must be an object. Returns undefined for a blank line. */
export const parseObject: LineParser<Record<string, unknown>> = (source, start, end) => {
  const value = parseJsonLine(source, start, end);
  if (value === undefined || isPlainObject(value)) return value;
  const hint = Array.isArray(value) ? "If the file is one array, convert it with jq -c '.[]'." : undefined;
  throw new BadRecordError(`expected an object, found ${formatValue(value)}`, hint);
};

/** A cell is the content of a string, or the source text of any other value. It is empty for null or an absent member. */
function createCellConverter(names: readonly string[]): ObjectConverter<TableRow<Cell>> {
  const [row, cellsByName] = createTableRow(names);
  const targets = Array.from(cellsByName, ([name, cell]) => ({
    cell,
    cellCode: bind(cell, `cell_${name}`),
    lookups: createLookups(name),
  }));
  const uses = targets.flatMap(({ cellCode, lookups }) => lookups.map((lookup) => ({ ...lookup, cellCode })));
  const members = new Map<string, MemberCode>();
  for (const [name, memberUses] of Map.groupBy(uses, (use) => use.name)) {
    const cell = memberUses.find(({ inner }) => inner === undefined)?.cellCode;
    const statements = memberUses.map(({ cellCode, inner }) =>
      inner
        ? js`if (${cellCode}.isMissing) ${bind(setCellFromObject)}(${cellCode}, chunk, start, ${bind(inner, "lookups")});`
        : js`${bind(setCellFromJson)}(${cellCode}, chunk, start, offset);`,
    );
    members.set(name, {
      ifString:
        cell &&
        js`${cell}.setRange(chunk, start + 1, offset - 1, chunk.sliceFlags); ${cell}.isJsonLiteral = ${cell}.isMissing = false;`,
      ifNumber: cell && {
        descriptor: { kind: "double" },
        generateCode: () =>
          js`${cell}.setRange(chunk, start, offset, 0); ${cell}.isJsonLiteral = true; ${cell}.isMissing = false;`,
      },
      otherwise: js`${statements}`,
    });
  }
  return {
    label: `table(${names})`,
    generateCode: (_chunk, template) => ({
      members,
      template,
      prologue: js`${targets.map(({ cellCode }) => js`${cellCode}.setRange(chunk, offset, offset, 0); ${cellCode}.isMissing = true;`)}`,
      result: js`(${bind(row.content, "line")}.setRange(chunk, lineStart, offset), ${bind(row, "row")})`,
    }),
    parse(source, start, end) {
      if (parseObject(source, start, end) === undefined) return undefined;
      // Cells come from the source text, as in the scanner: parsed values do not distinguish 1.0 from 1.
      for (const { cell, lookups } of targets) {
        cell.setText("");
        cell.isMissing = true;
        setCellFromObject(cell, source, source.bytes.indexOf(OPEN_OBJECT, start), lookups);
      }
      row.content.setText(source.decodeUtf8(start, end).replace(/^\ufeff/, ""));
      return row;
    },
  };
}

/** `cache` shares the lookups of each suffix of the name, whose number would otherwise be exponential. */
function createLookups(dottedName: string, cache = new Map<string, MemberLookup[]>()): MemberLookup[] {
  return cache.getOrInsertComputed(dottedName, () =>
    splitFieldName(dottedName).map(([name, rest]) => ({
      name,
      nameBytes: Buffer.from(name),
      inner: rest === undefined ? undefined : createLookups(rest, cache),
    })),
  );
}

/** The value at `objectStart` must be valid JSON. `cell` is unchanged unless that is an object in which a lookup succeeds. */
function setCellFromObject(
  cell: Cell,
  source: ByteSource,
  objectStart: number,
  lookups: readonly MemberLookup[],
): void {
  const { view } = source;
  if (view.getUint8(objectStart) !== OPEN_OBJECT) return;
  for (let offset = skipSpace(view, objectStart + 1); view.getUint8(offset) === QUOTE;) {
    const nameEnd = skipValue(view, offset);
    const start = skipSpace(view, skipSpace(view, nameEnd) + 1);
    const end = skipValue(view, start, Infinity);
    for (const lookup of lookups) {
      if (!isMemberName(source, offset, nameEnd, lookup)) continue;
      if (lookup.inner === undefined) setCellFromJson(cell, source, start, end);
      else if (cell.isMissing) setCellFromObject(cell, source, start, lookup.inner);
    }
    const separator = skipSpace(view, end);
    if (view.getUint8(separator) !== COMMA) return;
    offset = skipSpace(view, separator + 1);
  }
}

/** The range includes the quotes. */
function isMemberName(source: ByteSource, start: number, end: number, { name, nameBytes }: MemberLookup): boolean {
  for (let offset = start + 1, index = 0; offset < end - 1; offset++, index++) {
    const byte = source.view.getUint8(offset);
    if (byte === BACKSLASH) return JSON.parse(source.decodeUtf8(start, end)) === name;
    if (index === nameBytes.length || byte !== nameBytes[index]) return false;
  }
  return end - start - 2 === nameBytes.length;
}

function setCellFromJson(cell: Cell, source: ByteSource, start: number, end: number): void {
  const { view } = source;
  cell.isMissing = false;
  cell.isJsonLiteral = view.getUint8(start) !== QUOTE;
  if (cell.isJsonLiteral) cell.setRange(source, start, view.getInt32(start, true) === NULL ? start : end);
  else if (findSpecialByte(view, start + 1) === end - 1) cell.setRange(source, start + 1, end - 1);
  else cell.setText(JSON.parse(source.decodeUtf8(start, end)));
}
