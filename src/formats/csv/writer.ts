// Writes CSV: typed records through generated code, and raw rows by copying their bytes.
import { bind, type Code, defineConstant, js, splitStatements } from "../../codegen/code.ts";
import { compileCode } from "../../codegen/compile.ts";
import { generateCompositeCheck, generateFieldAccess } from "../../types/composite-code.ts";
import { writeIsoTimestamp } from "../../types/datetime/iso-8601.ts";
import { SMALL_INTEGER_LIMIT, storeSmallInteger } from "../../types/digits.ts";
import { stringifyExactJson } from "../../types/exact-json.ts";
import { formatNameList, InternedHeader } from "../../types/header.ts";
import { checkRow } from "../../types/row.ts";
import { formatHex, writeUtf8 } from "../../types/strings.ts";
import { t } from "../../types/t.ts";
import { type CompositeDescriptor, type Field, isDynamic, isNumeric, type Type } from "../../types/type.ts";
import { BYTE_ORDER_MARK, COMMA, CONTROL_BYTE_LIMITS, CR, DOT, LF, SPACE, TAB } from "../../util/ascii.ts";
import { ByteSink, copyRange, TextSlice } from "../../util/bytes.ts";
import { createJobError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import { broadcastByte, findFirstMatch, matchBytesBelow, matchBytesEqual } from "../../util/swar.ts";
import { generateByteLiteral } from "../byte-code.ts";
import type { CellRange, RecordWriter, WriteRequest } from "../format.ts";
import { PLAIN_FIRST_BYTES } from "./cell-ranges.ts";
import { APOSTROPHE, looksLikeFormula } from "./formula-guard.ts";
import { type CsvOptions, createDialect, type Dialect, isRfc4180 } from "./options.ts";

/** A longer string is encoded faster by `Buffer.write` than by a loop. */
const MAX_SHORT_STRING_LENGTH = 64;

/** Writes each value, a record or tuple of `type`, as a row. Keys are not written. */
export function compileRecordWriter(
  { sink, startsFile, cellRanges = [] }: WriteRequest,
  type: Type<unknown>,
  options: CsvOptions,
): RecordWriter {
  const descriptor = type.descriptor as CompositeDescriptor;
  const { fields } = descriptor;
  const dialect = createDialect(options);
  const writer = new CellWriter(sink, dialect, options.nulls);
  if (startsFile && options.header) {
    writer.writeRow(fields.map(({ name }) => name));
    sink.writeByte(LF);
  }
  return compileCode(
    `csv(${type.name})`,
    js`((sink, writer) => ({
      write(key, value) {
        ${generateCompositeCheck(js`value`, descriptor)}
        ${generateRow(descriptor, cellRanges, options, 0)}
      },
    }))(${bind(sink, "sink")}, ${bind(writer, "writer")})`,
  );
}

/**
 * Returns a function that prints `fields` of a row as a range that does not start a line, with the default options. Its
 * result is valid until the next call.
 */
export function compileRangePrinter(
  fields: readonly Field[],
  ranges: readonly CellRange[],
): (row: unknown) => TextSlice {
  const sink = new ByteSink();
  const isOneRange = ranges[0]?.columns.length === fields.length;
  return compileCode(
    `print ${fields.map(({ type }) => type.name)}`,
    js`((sink, writer, text) => (value) => {
      ${isOneRange && js`if (${bind(ranges[0], "cellRange")}.text !== undefined) return ${bind(ranges[0], "cellRange")}.text;`}
      sink.length = 0;
      ${generateRow({ kind: "record", fields }, ranges, {}, 1)}
      text.end = sink.length - 1;
      return text;
    })(${bind(sink, "sink")}, ${bind(new CellWriter(sink, createDialect({})), "writer")}, ${bind(new TextSlice(sink), "text")})`,
  );
}

/** The statements that write the variable `value` and a line end. Its first field is the column `firstColumn` of a file. */
function generateRow(
  descriptor: CompositeDescriptor,
  ranges: readonly CellRange[],
  options: CsvOptions,
  firstColumn: number,
): Code {
  const { fields } = descriptor;
  const { delimiter } = createDialect(options);
  const generateTerminator = (index: number) => generateByteLiteral(index < fields.length - 1 ? delimiter : LF);
  const cells = fields.map(
    (field, index) => js`{
      const cell = ${generateFieldAccess(js`value`, descriptor, field)};
      ${generateFastPaths(field, firstColumn + index, generateTerminator(index), options)} {
        ${generateCell(field, firstColumn + index, options)}
        sink.writeByte(${generateTerminator(index)});
      }
    }`,
  );
  const parameters = js`sink, writer, value`;
  const statements = fields.flatMap(({ name }, index) => {
    const range = ranges.find(({ columns }) => columns.includes(name));
    if (range === undefined) return cells[index]!;
    if (name !== range.columns[0]) return [];
    const end = index + range.columns.length;
    const text = js`${bind(range, "cellRange")}.text`;
    const copy = js`writer.copyCells(${text}, ${generateTerminator(end - 1)});`;
    if (range.isAlwaysSet) return copy;
    // In a function of their own, the cells leave this one small enough to be inlined.
    const writeCells = js`(${parameters}) => { ${splitStatements("writeCells", cells.slice(index, end), parameters)} }`;
    return js`if (${text} !== undefined) ${copy} else ${defineConstant("writeRange", writeCells)}(${parameters});`;
  });
  return splitStatements("writeCells", statements, parameters);
}

/**
 * A chain of `if … else` that writes a common `cell` and its `terminator` in one call. V8 inlines only a few of the calls
 * that a row makes, so their number decides the speed.
 */
function generateFastPaths({ name, type }: Field, column: number, terminator: Code, options: CsvOptions): Code {
  const kind = isDynamic(type) ? "dynamic" : type.descriptor.kind;
  const { decimal, delimiter = ",", nulls = [] } = options;
  const isPlainNumber = decimal !== "," && !"+-.".includes(delimiter);
  const isPlainText = isRfc4180(createDialect(options)) && nulls.length === 0;
  const headerLength = column === 0 ? Buffer.byteLength(name) : -1;
  return js`${
    isPlainNumber &&
    ["int", "long", "double", "dynamic"].includes(kind) &&
    js`if (typeof cell === "number" && (cell | 0) === cell && cell >>> 0 < ${SMALL_INTEGER_LIMIT})
      writer.writeSmallInteger(cell | 0, ${terminator});
    else`
  }
    ${
      isPlainText &&
      ["text", "dynamic"].includes(kind) &&
      js`if (!(cell instanceof ${bind(TextSlice)}
        ? writer.tryWriteRange(cell.source.view, cell.start, cell.end, ${headerLength}, ${terminator})
        : typeof cell === "string" && writer.tryWriteString(cell, ${headerLength}, ${terminator})))`
    }`;
}

/** The statements that write the variable `cell` of `field`. They use the variables `sink` and `writer`. */
function generateCell(field: Field, column: number, options: CsvOptions): Code {
  const { descriptor, modifiers, baseType } = field.type;
  if (isDynamic(field.type)) return generateDynamicCell(field, column, options);
  const writeText = descriptor.kind === "timestamp" ? writeIsoTimestamp : baseType.codec.writeText;
  const write = js`{
    const start = sink.length;
    ${bind(writeText, `write_${descriptor.kind}`)}(sink, cell);
    ${generateFinishCell(field, column, options)}
  }`;
  const isNullable = modifiers.isNullable || descriptor.kind === "none";
  return isNullable ? js`if (cell == null) writer.writeNull(); else ${write}` : write;
}

/** Writes a string or a number as a typed column would, and any other value in its text form. */
function generateDynamicCell({ name }: Field, column: number, options: CsvOptions): Code {
  return js`if (cell == null) writer.writeNull();
    else if (typeof cell === "string") ${generateCell({ name, type: t.text }, column, options)}
    else if (typeof cell === "number") ${generateCell({ name, type: t.double }, column, options)}
    else {
      const start = sink.length;
      ${bind(writeUtf8)}(sink, ${bind(formatDynamicCell)}(cell));
      writer.finishCell(start);
    }`;
}

function formatDynamicCell(cell: NonNullable<unknown>): string {
  if (cell instanceof Date && !Number.isNaN(cell.getTime())) return cell.toISOString();
  if (cell instanceof Uint8Array) return formatHex(cell);
  const isTemporal = Object.prototype.toString.call(cell).startsWith("[object Temporal.");
  return isTemporal ? String(cell) : stringifyExactJson(cell);
}

/** The statements that quote the cell at `start` if needed. A number needs none, unless it can contain the delimiter. */
function generateFinishCell({ name, type }: Field, column: number, { decimal, delimiter = "," }: CsvOptions): Code {
  const { kind } = type.descriptor;
  if (kind === "text" || kind === "file")
    return column > 0
      ? js`writer.finishTextCell(start);`
      : js`writer.finishFirstTextCell(start, ${bind(Buffer.from(name), "columnName")});`;
  if (!isNumeric(type.descriptor)) return js`writer.finishCell(start);`;
  if (decimal === ",") return js`writer.replaceDecimalPoint(start); writer.finishCell(start);`;
  return "+-.".includes(delimiter) ? js`writer.finishCell(start);` : js``;
}

/** Writes each `t.row` below the input's header: byte for byte, unless `options` specify another dialect. */
export function createRawRowWriter({ sink, header, startsFile }: WriteRequest, options: CsvOptions): RecordWriter {
  const id = header && InternedHeader.intern(header).id;
  const dialect = createDialect(options, options.delimiter ?? String.fromCharCode(header?.delimiter ?? 0));
  const isInputDialect =
    dialect.delimiter === header?.delimiter &&
    dialect.escape < 0 &&
    (options.quote === undefined || dialect.quote === header.quote);
  const writer = new CellWriter(sink, { ...dialect, guardFormulas: false });
  if (startsFile && header?.line !== undefined && options.header !== false) {
    if (isInputDialect) writeUtf8(sink, header.line);
    else writer.writeRow(header.columns);
    sink.writeByte(LF);
  }

  function throwHeaderMismatch(rowHeaderId: number): never {
    const columns = formatNameList(InternedHeader.getById(rowHeaderId).header.columns);
    throw createJobError(
      `A row with the columns ${columns} does not match the header of this output file.`,
      "csv(t.row) writes the rows of the job's first csv(t.row) input. Write other rows as a t.record.",
    );
  }

  function write(_key: unknown, value: unknown): void {
    const row = checkRow(value);
    if (row.internedHeader.id !== id) throwHeaderMismatch(row.internedHeader.id);
    if (isInputDialect) sink.writeRange(row.source, row.start, row.end);
    else writer.writeRow(row.cells());
    sink.writeByte(LF);
  }

  return { write };
}

/** Each cell is first written to `sink` unquoted. A `finish…` method then quotes it in place, if needed. */
export class CellWriter {
  private readonly sink: ByteSink;
  private readonly dialect: Dialect;
  private readonly nulls: readonly string[];
  /** 1 for each byte value that requires quotes or an escape. */
  private readonly specialBytes = new Uint8Array(256);
  private readonly delimiterPattern: number;
  private readonly quotePattern: number;
  private readonly scratch = new ByteSink();

  constructor(sink: ByteSink, dialect: Dialect, nulls: readonly string[] = []) {
    this.sink = sink;
    this.dialect = dialect;
    this.nulls = nulls;
    this.delimiterPattern = broadcastByte(dialect.delimiter);
    this.quotePattern = broadcastByte(dialect.quote & 0xff);
    for (const byte of [
      LF,
      CR,
      dialect.delimiter,
      dialect.quote,
      dialect.escape,
      dialect.isWhitespaceDelimited ? TAB : LF,
    ])
      if (byte >= 0) this.specialBytes[byte] = 1;
  }

  /** Writes untyped `cells`, without a line end. */
  writeRow(cells: readonly string[]): void {
    const { sink } = this;
    cells.forEach((cell, column) => {
      if (column > 0) sink.writeByte(this.dialect.delimiter);
      const start = sink.length;
      writeUtf8(sink, cell);
      if (cell !== "" || this.dialect.isWhitespaceDelimited) this.finishTextCell(start);
    });
  }

  /** `cells` are already in CSV syntax. */
  copyCells({ source, start, end }: TextSlice, terminator: number): void {
    const { sink } = this;
    sink.reserve(end - start + 1);
    const { length } = sink;
    copyRange(source, start, sink, length, end - start);
    sink.view.setUint8(length + end - start, terminator);
    sink.length = length + end - start + 1;
  }

  writeSmallInteger(value: number, terminator: number): void {
    const { sink } = this;
    sink.reserve(9);
    const { view } = sink;
    const end = storeSmallInteger(view, sink.length, value);
    view.setUint8(end, terminator);
    sink.length = end + 1;
  }

  /**
   * Writes a range of UTF-8 and `terminator`. Returns false and writes nothing if the text may need quotes, as it may if its
   * length is `headerLength`. Only for an RFC 4180 dialect without `nulls`.
   */
  tryWriteRange(source: DataView, start: number, end: number, headerLength: number, terminator: number): boolean {
    const { sink, delimiterPattern, quotePattern } = this;
    const length = end - start;
    if (length === 0 || length === headerLength || PLAIN_FIRST_BYTES[source.getUint8(start)] === 0) return false;
    sink.reserve(length + 1);
    const { view, length: offset } = sink;
    for (let index = 0; index < length; index += 4) {
      const word = source.getInt32(start + index, true);
      view.setInt32(offset + index, word, true);
      const matches =
        matchBytesBelow(word, CONTROL_BYTE_LIMITS) |
        matchBytesEqual(word, delimiterPattern) |
        matchBytesEqual(word, quotePattern);
      if (matches !== 0 && index + findFirstMatch(matches) < length) return false;
    }
    view.setUint8(offset + length, terminator);
    sink.length = offset + length + 1;
    return true;
  }

  /** Like `tryWriteRange`, for short ASCII. */
  tryWriteString(text: string, headerLength: number, terminator: number): boolean {
    const { sink, specialBytes } = this;
    const { length } = text;
    if (length === 0 || length === headerLength || length > MAX_SHORT_STRING_LENGTH) return false;
    sink.reserve(length + 1);
    const { view, length: offset } = sink;
    for (let index = 0; index < length; index++) {
      const code = text.charCodeAt(index);
      if (code > 0x7f || specialBytes[code] !== 0) return false;
      view.setUint8(offset + index, code);
    }
    if (PLAIN_FIRST_BYTES[view.getUint8(offset)] === 0) return false;
    view.setUint8(offset + length, terminator);
    sink.length = offset + length + 1;
    return true;
  }

  writeNull(): void {
    const [nullText = ""] = this.nulls;
    if (nullText !== "") writeUtf8(this.sink, nullText);
    else if (this.dialect.isWhitespaceDelimited)
      throw createJobError(
        'Cannot write null as an empty field with delimiter: "whitespace".',
        "Set csv's nulls option.",
      );
  }

  /** Finishes the non-text cell that was written from `start` on. */
  finishCell(start: number): void {
    if (start === this.sink.length || this.hasSpecialByte(start)) this.quoteCell(start, false);
  }

  finishTextCell(start: number): void {
    const { sink, dialect } = this;
    const isFormula = dialect.guardFormulas && looksLikeFormula(sink, start, sink.length);
    if (isFormula || this.hasSpecialByte(start) || (dialect.quote >= 0 && this.isAmbiguousUnquoted(start)))
      this.quoteCell(start, isFormula);
  }

  /** `finishTextCell` for the first column. Also quotes a cell equal to its `name`, so that the row is not read as a header. */
  finishFirstTextCell(start: number, name: Buffer): void {
    const { sink } = this;
    const end = sink.length;
    this.finishTextCell(start);
    const isUnquoted = sink.length === end && end - start === name.length && this.dialect.quote >= 0;
    if (isUnquoted && sink.view.getUint8(start) === name[0] && name.compare(sink.bytes, start, end) === 0)
      this.quoteCell(start, false);
  }

  replaceDecimalPoint(start: number): void {
    const { view, length } = this.sink;
    for (let offset = start; offset < length; offset++) if (view.getUint8(offset) === DOT) view.setUint8(offset, COMMA);
  }

  private hasSpecialByte(start: number): boolean {
    const { specialBytes } = this;
    const { view, length } = this.sink;
    let found = 0;
    for (let offset = start; offset < length; offset++) found |= specialBytes[view.getUint8(offset)]!;
    return found !== 0;
  }

  /** Whether a reader could interpret the unquoted text at `start` as null, padding or a byte order mark. */
  private isAmbiguousUnquoted(start: number): boolean {
    const { sink, nulls } = this;
    const word = sink.view.getInt32(start, true);
    if (start === sink.length || (word & 0xff) <= SPACE || (word & 0xffffff) === BYTE_ORDER_MARK) return true;
    return nulls.length > 0 && nulls.includes(sink.decodeUtf8(start, sink.length));
  }

  private quoteCell(start: number, isFormula: boolean): void {
    const { sink, scratch, specialBytes } = this;
    const { quote, escape: escapeByte } = this.dialect;
    scratch.length = 0;
    scratch.writeRange(sink, start, sink.length);
    if (quote < 0 && escapeByte < 0 && scratch.length > 0) {
      const reason = `The field ${formatValue(scratch.decodeUtf8(0, scratch.length))} contains the delimiter or a line end.`;
      throw createJobError(reason, "Remove quote: false, or set csv's escape option.");
    }
    sink.length = start;
    if (quote >= 0) sink.writeByte(quote);
    if (isFormula) sink.writeByte(APOSTROPHE);
    for (let offset = 0; offset < scratch.length; offset++) {
      const byte = scratch.view.getUint8(offset);
      if (quote < 0 ? specialBytes[byte] : byte === quote || byte === escapeByte)
        sink.writeByte(escapeByte < 0 ? quote : escapeByte);
      sink.writeByte(byte);
    }
    if (quote >= 0) sink.writeByte(quote);
  }
}
