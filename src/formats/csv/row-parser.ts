// Generates the parser for one file's rows: straight-line code with a statement for each column.
import {
  annotateNumber,
  bind,
  type Code,
  createVariable,
  defineConstant,
  js,
  needsSplitting,
  splitStatementsWith,
} from "../../codegen/code.ts";
import { compileCode } from "../../codegen/compile.ts";
import { generateComposite } from "../../types/composite-code.ts";
import { ISO_DATE_BYTES, scanIsoDate } from "../../types/datetime/date-cache.ts";
import type { CompositeDescriptor, Field } from "../../types/type.ts";
import { CONTROL_BYTE_LIMITS, CR, LF } from "../../util/ascii.ts";
import type { TextSlice } from "../../util/bytes.ts";
import {
  generateBroadcastByte,
  generateByteLiteral,
  generateDigitValue,
  generateFirstMatch,
  generateHighBits,
} from "../byte-code.ts";
import type { CellRange } from "../format.ts";
import { generateNumberScan } from "../number-scanner.ts";
import type { ScanCode } from "../record-source.ts";
import { generateInternedString } from "../string-interner.ts";
import type { TextChunk } from "../text-chunk.ts";
import { getCellParser } from "./cell-parser.ts";
import { generateRangeUpdates } from "./cell-ranges.ts";
import { APOSTROPHE } from "./formula-guard.ts";
import { type CsvOptions, type Dialect, isRfc4180 } from "./options.ts";
import { type CsvScanner, FIELD_COUNT_MISMATCH } from "./scanner.ts";
import type { CsvSchema } from "./sniffer.ts";

/** Parses the row at `chunk.readOffset`, and advances past it. */
export type RowParser<Record> = (scanner: CsvScanner, chunk: TextChunk) => Record;

/** For each column, the field that it is bound to, or undefined if it is unused. */
export type ColumnBinding = readonly (Field | undefined)[];

export interface RowParserOptions {
  readonly requiredColumns?: ReadonlySet<string>;
  /** Returns the reusable slice for the text field `field`, or undefined if it must be a string. */
  readonly getSlice?: (field: string) => TextSlice | undefined;
  readonly cellRanges?: readonly CellRange[];
}

export interface CompiledRowParser<Record> {
  readonly parse: RowParser<Record>;
  /** The body of `parse`, for a fused loop. It uses the variables `scanner`, `chunk`, `view` and `offset`. */
  readonly scanCode: ScanCode;
}

const PLAIN_NUMBER_OR_DATE = /^-?\d[-.,\d]*$/;

/** The parser builds a record of `descriptor`. Without one, it only scans the row and parses the bound fields. */
export function compileRowParser<Record>(
  chunk: TextChunk,
  descriptor: CompositeDescriptor | undefined,
  binding: ColumnBinding,
  schema: CsvSchema,
  options: CsvOptions,
  { requiredColumns, getSlice, cellRanges = [] }: RowParserOptions = {},
): CompiledRowParser<Record> {
  const isRequired = ({ name }: Field) => requiredColumns?.has(name) !== false;
  // Other types are parsed even if `map` does not read them, because they can fail validation.
  const isPruned = (field: Field) => field.type.descriptor.kind === "text" && !isRequired(field);
  const runs = groupColumns(
    binding.map((field) => (field && isPruned(field) ? undefined : field)),
    schema,
  );
  // A wide row is parsed by several functions, which cannot share local variables.
  const isSplit = needsSplitting(runs.length + (schema.hasTrailingDelimiter ? 1 : 0));
  const cells = defineConstant("cells", js`Array(${runs.length}).fill(null)`);
  const rangeUpdates = generateRangeUpdates(cellRanges, chunk, binding, schema);
  const fieldValues = new Map<Field, Code>();
  const statements = runs.map(({ generator, field, columnCount }, index) => {
    if (field === undefined) return generator.generateSkip(columnCount);
    const variable = createVariable(field.name);
    const read = js`${generator.generateRead(variable, field, options, chunk, getSlice?.(field.name), isRequired(field))}
      ${rangeUpdates[binding.indexOf(field)]}`;
    fieldValues.set(field, isSplit ? js`${cells}[${index}]` : variable);
    return isSplit && descriptor ? js`${read} ${cells}[${index}] = ${variable};` : read;
  });
  if (schema.hasTrailingDelimiter)
    statements.push(new ColumnCodeGenerator(binding.length, schema).generateEmptyCheck());

  const variables = js`let start = 0, end = 0, word = 0, flags = 0;`;
  const generateCall = (body: Code) => {
    const parseColumns = js`(scanner, view, offset) => {
      const chunk = ${bind(chunk, "chunk")};
      ${[variables, body]}
      return offset;
    }`;
    return js`offset = ${defineConstant("parseColumns", parseColumns)}(scanner, view, offset);`;
  };
  const scanCode = {
    statements: js`${[variables, splitStatementsWith(statements, generateCall)]}`,
    record: descriptor ? generateComposite(descriptor, (field) => fieldValues.get(field) ?? js`""`) : js`undefined`,
  };
  const parser = js`function parseRow(scanner) {
    const chunk = ${bind(chunk, "chunk")}, { view } = chunk;
    let offset = chunk.readOffset;
    ${scanCode.statements}
    chunk.readOffset = offset;
    return ${scanCode.record};
  }`;
  const label = `${binding.map((field) => field?.type.name)} ${isRfc4180(schema.dialect)}`;
  return { parse: compileCode(label, parser, chunk), scanCode };
}

/** A column that is parsed, or consecutive ones that are skipped by the same code. */
interface ColumnRun {
  readonly generator: ColumnCodeGenerator;
  readonly field: Field | undefined;
  columnCount: number;
}

function groupColumns(binding: ColumnBinding, schema: CsvSchema): ColumnRun[] {
  const runs: ColumnRun[] = [];
  for (const [column, field] of binding.entries()) {
    const generator = new ColumnCodeGenerator(column, schema);
    const previous = runs.at(-1);
    if (!field && previous && !previous.field && previous.generator.hasSameScan(generator)) previous.columnCount++;
    else runs.push({ generator, field, columnCount: 1 });
  }
  return runs;
}

/**
 * Generates the statements for one column. The fast path is for a field that is quoted like that of `templateRow`, and
 * has no escapes. It is inline, so that `offset` stays in a register. The slow path calls `CsvScanner.readField`.
 */
class ColumnCodeGenerator {
  /** The byte that is expected after the field: the delimiter, LF or CR. */
  private readonly terminator: number;
  private readonly isQuoted: boolean;
  private readonly quotesAll: boolean;
  private readonly hasAmbiguousPoint: boolean;
  private readonly dialect: Dialect;

  constructor(column: number, schema: CsvSchema) {
    const { columns, dialect, templateRow } = schema;
    const isLast = column === columns.length - (schema.hasTrailingDelimiter ? 0 : 1);
    this.terminator = !isLast ? dialect.delimiter : templateRow?.line.endsWith("\r\n") ? CR : LF;
    this.isQuoted = templateRow?.quoted[column] === true && isRfc4180(dialect);
    this.quotesAll = schema.quotesAll;
    this.hasAmbiguousPoint = schema.ambiguousPointColumns.has(column);
    this.dialect = dialect;
  }

  hasSameScan(other: ColumnCodeGenerator): boolean {
    return this.terminator === other.terminator && this.isQuoted === other.isQuoted;
  }

  /** Scans `columnCount` fields. */
  generateSkip(columnCount: number): Code {
    if (columnCount === 1) return this.generateScan();
    return js`for (let column = 0; column < ${columnCount}; column++) { ${this.generateScan()} }`;
  }

  /** Scans the field after a trailing delimiter, which must be empty. */
  generateEmptyCheck(): Code {
    return js`${this.generateScan()}
      if (end >= 0 ? end > start : scanner.end > scanner.start) throw ${bind(FIELD_COUNT_MISMATCH, "FIELD_COUNT_MISMATCH")};`;
  }

  /** Scans the field, and declares `variable` with its parsed value. Without `isRequired`, only validation matters. */
  generateRead(
    variable: Code,
    { type, name }: Field,
    options: CsvOptions,
    chunk: TextChunk,
    slice: TextSlice | undefined,
    isRequired: boolean,
  ): Code {
    const { kind } = type.descriptor;
    const parser = getCellParser(type, options, this.hasAmbiguousPoint);
    // In quotes, "" and the `nulls` option's values are text, not null.
    const isText = (kind === "text" || kind === "bytes") && !this.quotesAll;
    const keepsEmpty = isText && type.modifiers.isNullable && type.modifiers.defaultValue === undefined;
    const quotedParser = keepsEmpty ? type.baseType.codec.parse : isText ? type.codec.parse : parser;
    const parse = bind(parser, `parse_${kind}`);
    const parseQuoted = bind(quotedParser, `parse_${kind}`);
    const parseScanned = parser === quotedParser ? parse : js`(scanner.isQuoted ? ${parseQuoted} : ${parse})`;
    const value = js`end >= 0
      ? ${this.isQuoted ? parseQuoted : parse}(chunk, start, end)
      : ${parseScanned}(scanner.source, scanner.start, scanner.end)`;

    if (kind === "text" && parser === type.codec.parse) {
      const text = slice
        ? js`${bind(slice, `slice_${name}`)}.moveTo(start, end, chunk.sliceFlags)`
        : generateInternedString(chunk, name, js`start`, js`end`);
      return js`${this.generateScan()}
        const ${variable} = end > start ? ${text} : ${value};`;
    }
    const scanAndParse = js`${this.generateScan()} ${variable} = ${value};`;
    if (!this.hasPlainDigits(options)) return js`let ${variable}; ${scanAndParse}`;
    if (kind === "date") {
      const scanDate = js`${variable} = ${bind(scanIsoDate)}(chunk, offset);
        offset += ${ISO_DATE_BYTES};`;
      const isComplete = js`${variable} !== undefined && view.getUint8(offset) === ${generateByteLiteral(this.getEndByte())}`;
      return js`let ${variable}; ${this.generateDirectRead(scanDate, isComplete, js``, scanAndParse)}`;
    }
    const number = generateNumberScan(type.descriptor, this.getDecimalPoint(options));
    if (number === undefined) return js`let ${variable}; ${scanAndParse}`;
    // The conversion tells V8 that the variable is a number on every path, so that it is not boxed.
    const convert = !type.modifiers.isNullable && (kind === "int" ? js`0 |` : js`+`);
    const fastValue =
      !isRequired && number.isWellFormed ? js`${number.isWellFormed} ? 0` : js`${number.isValid} ? ${number.value}`;
    const read = this.generateDirectRead(
      number.statements,
      js`word === ${generateDigitValue(this.getEndByte())}`,
      js`${variable} = ${fastValue} : ${convert} ${parse}(chunk, start, end);`,
      js`${this.generateSlowScan()} ${variable} = ${convert} ${parse}(scanner.source, scanner.start, scanner.end);`,
    );
    return js`let ${variable}; ${read}`;
  }

  /**
   * Reads a field whose own syntax determines its end. `scan` advances `offset` from `start`. If `isComplete` and the field
   * ends there, `finish` runs. Otherwise `retry` does, from the start of the field.
   */
  private generateDirectRead(scan: Code, isComplete: Code, finish: Code, retry: Code): Code {
    const { isQuoted } = this;
    return js`field: {
      const fieldStart = offset;
      ${isQuoted && js`if (view.getUint8(offset++) === ${generateByteLiteral(this.dialect.quote)})`} {
        start = offset;
        ${scan}
        if (${isComplete} ${isQuoted && js`&& view.getUint8(offset + 1) === ${generateByteLiteral(this.terminator)}`}) {
          end = offset;
          ${finish}
          ${isQuoted && js`offset++;`}
          ${this.generateSkipTerminator()}
          break field;
        }
      }
      offset = fieldStart;
      ${retry}
    }`;
  }

  /** The byte that is expected after the field's content. */
  private getEndByte(): number {
    return this.isQuoted ? this.dialect.quote : this.terminator;
  }

  /** Whether digits and hyphens are neither syntax of the dialect nor a null. */
  private hasPlainDigits({ nulls = [] }: CsvOptions): boolean {
    const { dialect } = this;
    const isSyntax = /[-\d]/.test(String.fromCharCode(dialect.delimiter, dialect.quote));
    return isRfc4180(dialect) && !isSyntax && !nulls.some((text) => PLAIN_NUMBER_OR_DATE.test(text));
  }

  /** Returns undefined if a number with a fraction needs the type's own parser. */
  private getDecimalPoint({ decimal = ".", thousands }: CsvOptions): number | undefined {
    const point = decimal.charCodeAt(0);
    const isAmbiguous = this.hasAmbiguousPoint || decimal === thousands || point === this.dialect.quote;
    return isAmbiguous || (!this.isQuoted && point === this.dialect.delimiter) ? undefined : point;
  }

  /** Sets `start` and `end` to the field's content. After the slow path `end` is -1, and `scanner` has the content. */
  generateScan(): Code {
    const { terminator, dialect } = this;
    const slowScan = this.generateSlowScan();
    if (!isRfc4180(dialect)) return slowScan;
    const quote = generateByteLiteral(dialect.quote);
    if (!this.isQuoted) {
      return js`start = offset;
        ${generateFindByte(dialect.delimiter)}
        if (view.getUint8(offset) === ${generateByteLiteral(terminator)} && view.getUint8(start) !== ${quote}) { ${this.generateSkipTerminator()} }
        else { offset = start; ${slowScan} }`;
    }
    const fieldEnd = annotateNumber((terminator << 8) | dialect.quote, "quote, terminator");
    // A leading apostrophe may be a formula guard, which the scanner removes.
    return js`if (view.getUint8(offset) !== ${quote} || view.getUint8(offset + 1) === ${generateByteLiteral(APOSTROPHE)}) { ${slowScan} }
      else {
        start = ++offset;
        ${generateFindByte(dialect.quote)}
        if (view.getUint16(offset, true) === ${fieldEnd} && end > start) { offset++; ${this.generateSkipTerminator()} }
        else { offset = start - 1; ${slowScan} }
      }`;
  }

  private generateSlowScan(): Code {
    return js`chunk.readOffset = offset; scanner.readField(${generateByteLiteral(this.terminator)}); offset = chunk.readOffset; end = -1;`;
  }

  private generateSkipTerminator(): Code {
    return this.terminator === CR
      ? js`if (view.getUint8(++offset) === ${generateByteLiteral(LF)}) offset++;`
      : js`offset++;`;
  }
}

/** Advances `offset` and `end` to the next control character or `byte` (ASCII), testing four bytes at a time. */
function generateFindByte(byte: number): Code {
  const controlLimits = annotateNumber(CONTROL_BYTE_LIMITS, "CR + 1 in each byte");
  return js`for (; ; offset += 4) {
      word = view.getInt32(offset, true);
      flags = ((word ^ ${generateBroadcastByte(byte)}) - ${generateBroadcastByte(1)} | word - ${controlLimits}) & ~word & ${generateHighBits()};
      if (flags !== 0) break;
    }
    end = offset += ${generateFirstMatch(js`flags`)};`;
}
