// Tab-separated keys and values: Hadoop's KeyValueTextInputFormat and TextOutputFormat, with typed columns.
import {
  bind,
  type Code,
  createVariable,
  defineConstant,
  js,
  literal,
  needsSplitting,
  splitStatements,
  splitStatementsWith,
} from "../codegen/code.ts";
import { compileCode } from "../codegen/compile.ts";
import { memoizeByOwner } from "../codegen/specialization.ts";
import { TypeMismatchError } from "../types/codec.ts";
import {
  generateComposite,
  generateCompositeCheck,
  generateCompositeLiteral,
  generateFieldAccess,
} from "../types/composite-code.ts";
import { writeNumberText } from "../types/digits.ts";
import { formatJavaNumber, toShortestFloat } from "../types/floats.ts";
import { RawRow } from "../types/row.ts";
import { formatHex, hasControlBytes, writeUtf8 } from "../types/strings.ts";
import { t } from "../types/t.ts";
import { assertType, type CompositeDescriptor, isComposite, isPlainObject, Type } from "../types/type.ts";
import { CR, LF, TAB } from "../util/ascii.ts";
import { type ByteSink, findSeparator, MAY_HAVE_CONTROLS } from "../util/bytes.ts";
import { BadRecordError, checkFields, createJobError, createUsageError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import { sumBy } from "../util/numbers.ts";
import { generateByteLiteral } from "./byte-code.ts";
import type { InputFormat, OutputFormat, ReadRequest, RecordWriter, WriteRequest } from "./format.ts";
import { getTextParser, type LineParser, LineReader } from "./lines.ts";
import { bindMilliseconds } from "./output-timestamps.ts";

export interface TextOptions {
  /** The separator between key and value, and between the fields of either. Default: a tab. */
  readonly separator?: string;
  /** Formats floats and doubles as Java does: `1.0`, `1.0E7`. Default: false. */
  readonly javaNumbers?: boolean;
}

/** A record of `text()` or `sequenceFile()`. */
export interface Pair<Key, Value> {
  key: Key;
  value: Value;
}

/** In a record that `text()` writes, the type of a field that is written like a value without a declared type. */
export const untypedFieldType: Type<unknown> = new Type("untypedField", t.json().descriptor, t.json().codec);

/** Hadoop's text format: one line for each pair, with a tab after the key. Reads strings, and writes values of any type. */
export function text(options?: TextOptions): InputFormat<Pair<string, string>> & OutputFormat;
/** Hadoop's text format, with keys of the type `key`. Values are read as strings. */
export function text<Key>(key: Type<Key>, options?: TextOptions): InputFormat<Pair<Key, string>> & OutputFormat<Key>;
/** Hadoop's text format, with typed keys and values. A record or tuple has one column for each field. */
export function text<Key, Value>(
  key: Type<Key>,
  value: Type<Value>,
  options?: TextOptions,
): InputFormat<Pair<Key, Value>> & OutputFormat<Key, Value>;
export function text(...args: unknown[]): InputFormat<Pair<unknown, unknown>> & OutputFormat {
  const options = (args.at(-1) instanceof Type ? undefined : args.pop()) as TextOptions | undefined;
  for (const type of args) assertType(type, "The key or value of text()");
  const [key, value] = args as Type<unknown>[];
  const { separator = "\t", javaNumbers = false } = options ?? {};
  checkFields(options ?? {}, ["separator", "javaNumbers"], "text()'s last argument");
  if (typeof separator !== "string" || !/^[^\r\n]+$/.test(separator))
    throw createUsageError(
      `The separator of text() must be a non-empty string without line ends, not ${formatValue(separator)}.`,
    );
  return {
    name: "text()",
    extension: ".txt",
    key,
    value,
    record: t.record({ key: key ?? t.text, value: value ?? t.text }),
    isConcatenable: true,
    openReader(request) {
      const getReadType = (type: Type<unknown> = t.text) => (request.isJobOutput ? bindMilliseconds(type) : type);
      const parser = compilePairParser(getReadType(key), getReadType(value), separator, request);
      return new LineReader(request, parser).open();
    },
    openWriter: (request) => compilePairWriter(request, { separator, javaNumbers }),
  };
}

/** The number of columns that a value of `type` occupies in a line. */
function countColumns(type: Type<unknown>): number {
  const { descriptor } = type;
  if (descriptor.kind === "none") return 0;
  return isComposite(descriptor) && !type.modifiers.isNullable
    ? sumBy(descriptor.fields, (field) => countColumns(field.type))
    : 1;
}

/** As in Hadoop, a scalar value is the rest of the line, including any separators, and is empty if the line has none. */
function compilePairParser(
  key: Type<unknown>,
  value: Type<unknown>,
  separator: string,
  request: ReadRequest,
): LineParser<Pair<unknown, unknown>> {
  const separatorBytes = memoizeByOwner(request.buffer, `separator ${separator}`, () => Buffer.from(separator));
  const columnCount = countColumns(key.baseType) + countColumns(value.baseType);
  const isLastColumnScalar = !isComposite((countColumns(value) > 0 ? value : key).descriptor);
  // A wide line is parsed by several functions, which cannot share local variables.
  const cells = needsSplitting(columnCount) && defineConstant("cells", js`Array(${columnCount}).fill(null)`);
  const generateBuild = cells ? generateComposite : generateCompositeLiteral;
  const generateCountError = (found: string) => js`${bind(throwFieldCountError)}(${columnCount}, ${literal(found)})`;
  const nextSeparator = js`${bind(findSeparator)}(source, offset, end, ${bind(separatorBytes, "separator")})`;
  const statements: Code[] = [];

  /** Appends a statement for each column of `type`, and returns the expression for its value. */
  function generateValue(type: Type<unknown>, parse: unknown = type.codec.parse): Code {
    if (type.descriptor.kind === "none") return js`null`;
    if (isComposite(type.descriptor) && !type.modifiers.isNullable)
      return generateBuild(type.descriptor, (field) => generateValue(field.type));
    const column = statements.length;
    const isRestOfLine = isLastColumnScalar && column === columnCount - 1;
    const cell = cells ? js`${cells}[${column}]` : js`column${column}`;
    statements.push(js`if (offset > end) ${isRestOfLine ? js`offset = end` : generateCountError(String(column))};
      const end${column} = ${isRestOfLine ? js`end` : nextSeparator};
      ${!cells && js`const`} ${cell} = ${bind(parse, `parse_${type.descriptor.kind}`)}(source, offset, end${column});
      offset = end${column} + ${separatorBytes.length};`);
    return cell;
  }

  const generatePairField = (name: string, type: Type<unknown>) =>
    type === t.text
      ? generateValue(type, getTextParser(request, name))
      : generateValue(isComposite(type.descriptor) ? type.baseType : type);
  const keyCode = generatePairField("key", key);
  const keyColumnCount = statements.length;
  const valueCode = generatePairField("value", value);
  const generateCall = (body: Code) =>
    js`offset = ${defineConstant("parseColumns", js`(source, offset, end) => { ${body} return offset; }`)}(source, offset, end);`;
  const isEmptyLineRecord =
    (key.descriptor.kind === "text" || key.descriptor.kind === "none") &&
    (countColumns(value) === 0 || value.descriptor.kind === "text");
  // A null value is written without its separator. A line of white space is skipped unless it parses.
  const parser = js`function parsePair(source, start, end) {
    ${!isEmptyLineRecord && js`if (start === end) return undefined;`}
    let offset = start;
    try {
      ${splitStatementsWith(statements.slice(0, keyColumnCount), generateCall)}
      ${value.modifiers.isNullable && js`if (offset > end) return { key: ${keyCode}, value: null };`}
      ${splitStatementsWith(statements.slice(keyColumnCount), generateCall)}
      ${columnCount > 0 && js`if (offset <= end) ${generateCountError("more")};`}
      return { key: ${keyCode}, value: ${valueCode} };
    } catch (error) {
      if (source.decodeUtf8(start, end).trim() !== "") throw error;
    }
  }`;
  return compileCode(`text(${key.name}, ${value.name})`, parser, request.buffer);
}

function throwFieldCountError(expected: number, found: string): never {
  throw new BadRecordError(
    `expected ${expected} fields, found ${found}`,
    "Check the key type, the value type and the separator of text().",
  );
}

/** As in Hadoop, a null key or value is omitted along with the separator, and a pair of two nulls writes no line. */
function compilePairWriter({ sink, key, value }: WriteRequest, options: Required<TextOptions>): RecordWriter {
  const generator = new LineCodeGenerator(options);
  return compileCode(
    `text(${key?.name}, ${value?.name})`,
    js`((sink, writer) => ({
      write(key, value) {
        const hasKey = ${generateIsPresent(key, js`key`)}, hasValue = ${generateIsPresent(value, js`value`)};
        if (hasKey) { ${generator.generateWrite(key?.baseType, js`key`, false)} }
        if (hasKey && hasValue) { ${generator.generateSeparator()} }
        if (hasValue) { ${generator.generateWrite(value?.baseType, js`value`, false)} }
        if (hasKey || hasValue) { ${generateWriteByte(LF)} }
      },
    }))(${bind(sink, "sink")}, ${bind(new LineWriter(sink, options), "writer")})`,
  );
}

function generateIsPresent(type: Type<unknown> | undefined, value: Code): Code {
  if (type === undefined) return js`${value} !== null`;
  if (type.descriptor.kind === "none") return js`${bind(type.codec.copy, "checkNone")}(${value}) !== null`;
  return type.modifiers.isNullable ? js`${value} != null` : js`true`;
}

/** The body of `sink.writeByte`. A line has too many calls of it for V8's inlining budget. */
function generateWriteByte(byte: number): Code {
  return js`if (sink.length >= sink.capacity) sink.reserve(1);
    sink.view.setUint8(sink.length++, ${generateByteLiteral(byte)});`;
}

/** Generates the statements that write typed columns. They use the variables `sink` and `writer` (a `LineWriter`). */
class LineCodeGenerator {
  private readonly isTabSeparated: boolean;
  private readonly javaNumbers: boolean;

  constructor({ separator, javaNumbers }: Required<TextOptions>) {
    this.isTabSeparated = separator === "\t";
    this.javaNumbers = javaNumbers;
  }

  generateSeparator(): Code {
    return this.isTabSeparated ? generateWriteByte(TAB) : js`writer.writeSeparator();`;
  }

  /** `isField` is true inside a record or tuple, where a column must not contain the separator. */
  generateWrite(type: Type<unknown> | undefined, expression: Code, isField: boolean): Code {
    if (type === undefined) return js`writer.writeUntyped(${expression});`;
    if (type === untypedFieldType) return js`writer.writeField(${expression} ?? null);`;
    const { descriptor, modifiers } = type;
    const value = createVariable("value");
    const declaration = js`const ${value} = ${expression};`;
    if (isComposite(descriptor) && !modifiers.isNullable)
      return js`${[declaration, generateCompositeCheck(value, descriptor), this.generateFields(descriptor, value)]}`;
    const write = this.generateColumn(type.baseType, value, isField);
    return js`${declaration} ${modifiers.isNullable ? js`if (${value} != null) { ${write} }` : write}`;
  }

  private generateFields(descriptor: CompositeDescriptor, value: Code): Code {
    const statements = descriptor.fields
      .filter((field) => countColumns(field.type) > 0)
      .map(
        (field, index) => js`${index > 0 && this.generateSeparator()}
          ${this.generateWrite(field.type, generateFieldAccess(value, descriptor, field), true)}`,
      );
    return splitStatements("writeFields", statements, js`sink, writer, ${value}`);
  }

  private generateColumn({ descriptor: { kind }, codec }: Type<unknown>, value: Code, isField: boolean): Code {
    if (kind === "text" || kind === "file") return this.generateCheck(js`${bind(writeUtf8)}(sink, ${value})`, isField);
    if (this.javaNumbers && (kind === "double" || kind === "float")) {
      const number = js`${bind(codec.copy, `check_${kind}`)}(${value})`;
      return js`sink.writeAscii(${bind(formatJavaNumber)}(${kind === "float" ? js`${bind(toShortestFloat)}(${number})` : number}));`;
    }
    const write = js`${bind(codec.writeText, `write_${kind}`)}(sink, ${value})`;
    if (kind === "row") return this.generateCheck(js`(${write}, ${MAY_HAVE_CONTROLS})`, isField);
    // Only text can contain a tab, but any column can contain a custom separator.
    return this.generateCheck(js`(${write}, 0)`, isField && !this.isTabSeparated);
  }

  /** `write` is an expression that writes a column, and evaluates to its `TextSlice` flags. */
  private generateCheck(write: Code, needsCheck: boolean): Code {
    if (!needsCheck) return js`${write};`;
    return js`{
      const start = sink.length, flags = ${write};
      ${this.isTabSeparated && js`if (flags >= ${MAY_HAVE_CONTROLS})`} writer.checkField(start, flags);
    }`;
  }
}

/** The run-time support of a generated writer: separators, field validation, and values without a declared type. */
class LineWriter {
  private readonly sink: ByteSink;
  private readonly separator: Buffer;
  private readonly isTabSeparated: boolean;
  private readonly javaNumbers: boolean;

  constructor(sink: ByteSink, { separator, javaNumbers }: Required<TextOptions>) {
    this.sink = sink;
    this.separator = Buffer.from(separator);
    this.isTabSeparated = separator === "\t";
    this.javaNumbers = javaNumbers;
  }

  writeSeparator(): void {
    if (this.isTabSeparated) this.sink.writeByte(TAB);
    else this.sink.writeBytes(this.separator);
  }

  /** Throws if the field written from `start` on contains the separator or a line end. `flags` is from `writeUtf8`. */
  checkField(start: number, flags: number): void {
    if (this.isTabSeparated && !hasControlBytes(this.sink, start, flags)) return;
    const field = this.sink.bytes.subarray(start, this.sink.length);
    if (!field.includes(this.separator) && !field.includes(LF) && !field.includes(CR)) return;
    throw createJobError(
      `The field ${formatValue(field.toString())} contains the separator ${formatValue(this.separator.toString())} or a line end, which text() cannot escape.`,
      "Set output to csv() or jsonl(), or replace those characters.",
    );
  }

  /** Writes a key or value without a declared type. As in Hadoop, a string is written unchecked. */
  writeUntyped(value: unknown): void {
    if (typeof value === "string") writeUtf8(this.sink, value);
    else this.writeField(value);
  }

  writeField(value: unknown): void {
    const { sink } = this;
    if (typeof value === "string") this.checkField(sink.length, writeUtf8(sink, value));
    else if (Array.isArray(value)) this.writeArray(value);
    else if (typeof value !== "number") this.writeOtherValue(value);
    else if (this.javaNumbers && !Number.isSafeInteger(value)) sink.writeAscii(formatJavaNumber(value));
    else writeNumberText(sink, value);
  }

  private writeArray(items: readonly unknown[]): void {
    for (let index = 0; index < items.length; index++) {
      if (index > 0) this.writeSeparator();
      this.writeField(items[index]);
    }
  }

  /** Uses `for...in`, because `Object.values` is a call into V8's runtime for each record. */
  private writeObject(record: object): void {
    let fieldCount = 0;
    for (const name in record) {
      if (fieldCount++ > 0) this.writeSeparator();
      this.writeField(record[name as keyof object]);
    }
  }

  private writeOtherValue(value: unknown): void {
    if (value instanceof RawRow) {
      const hint = "Set output: csv(t.row) to write it below its header, or emit row.toString() or row.cells().";
      throw createJobError("A t.row was emitted as text.", hint);
    }
    if (isPlainObject(value)) this.writeObject(value);
    else if (typeof value === "boolean" || typeof value === "bigint") this.sink.writeAscii(String(value));
    else if (value instanceof Uint8Array) this.sink.writeAscii(formatHex(value));
    else if (value instanceof Date) this.sink.writeAscii(value.toISOString());
    else if (value instanceof Temporal.Instant) t.instant.codec.writeText(this.sink, value);
    else if (value !== null) {
      const hint =
        value === undefined ? "Emit null to write nothing." : "Convert it to a string, an array or a plain object.";
      throw new TypeMismatchError("a value that has a text form", value, hint);
    }
  }
}
