// Generates the code that builds records from JSON objects. At any depth, it decodes only the members that the type
// declares or, without a type, those that the query reads. All other members are only validated.
import { annotateNumber, bind, type Code, createVariable, defineConstant, joinCode, js } from "../../codegen/code.ts";
import { generateComposite } from "../../types/composite-code.ts";
import { parseExactJson } from "../../types/exact-json.ts";
import { scanDouble } from "../../types/floats.ts";
import { convertFromJson } from "../../types/json.ts";
import { checkWellFormed } from "../../types/strings.ts";
import { isDateTime, isNumeric, type Type } from "../../types/type.ts";
import { MINUS, ZERO } from "../../util/ascii.ts";
import type { ByteSource } from "../../util/bytes.ts";
import { generateByteLiteral } from "../byte-code.ts";
import type { ReadSchema } from "../format.ts";
import type { Projection } from "../projection.ts";
import { generateInternedString } from "../string-interner.ts";
import type { TextChunk } from "../text-chunk.ts";
import {
  defineArrayScanner,
  defineObjectScanner,
  isScannerSplit,
  type MemberCode,
  type ObjectCode,
  type ObjectTemplate,
} from "./object-scanner.ts";
import { createJsonLineParser, type ObjectConverter } from "./reader.ts";
import { FALS, NULL, QUOTE, TRUE } from "./tokens.ts";

/** A value at one path of the record. */
interface ValueSchema {
  /** Its path, which identifies its buffers. */
  readonly path: string;
  /** Undefined if any JSON value is valid. */
  readonly type: Type<unknown> | undefined;
  /** The members that are read. Default: all. */
  readonly projection: Projection | undefined;
  readonly isRead: boolean;
  readonly acceptsSlice?: boolean;
}

const NO_PROJECTION: Projection = new Set();

/** `type` is a record type. If it is undefined, `requiredColumns` must be set. */
export function createRecordConverter(
  type: Type<unknown> | undefined,
  { requiredColumns, acceptsSlice }: ReadSchema,
): ObjectConverter<unknown> {
  const root = { path: "", type, projection: requiredColumns, isRead: true };
  return {
    label: `jsonl(${type?.name ?? [...requiredColumns!]})`,
    parse: createJsonLineParser(type),
    generateCode: (chunk, template) => generateObject(chunk, root, template, type && acceptsSlice),
  };
}

function generateObject(
  chunk: TextChunk,
  { path, type, projection }: ValueSchema,
  template: ObjectTemplate = new Map(),
  acceptsSlice?: ReadSchema["acceptsSlice"],
): ObjectCode {
  const fields: readonly { name: string; type?: Type<unknown> }[] =
    type?.descriptor.kind === "record" ? type.descriptor.fields : [...projection!].map((name) => ({ name }));
  const names = fields.map(({ name }) => name);
  const isSplit = isScannerSplit(names, template);
  const values = defineConstant(`values${path}`, js`Array(${names.length})`);
  const variables = names.map((name, index) => (isSplit ? js`${values}[${index}]` : createVariable(name)));
  const members = new Map<string, MemberCode>();
  for (const [index, { name, type }] of fields.entries()) {
    const isRead = projection?.has(name) !== false;
    const schema = {
      path: `${path}.${name}`,
      type,
      projection: isRead ? projection?.nested?.get(name) : NO_PROJECTION,
      isRead,
      acceptsSlice: acceptsSlice?.(name),
    };
    members.set(name, generateMember(chunk, schema, variables[index]!));
  }
  const generateField = ({ type }: (typeof fields)[number], index: number) =>
    type ? js`${variables[index]} !== undefined ? ${variables[index]} : ${generateAbsent(type)}` : variables[index]!;
  return {
    members,
    template,
    prologue: isSplit ? js`${values}.fill(undefined);` : js`${variables.map((variable) => js`let ${variable};`)}`,
    result: generateComposite({ kind: "record", fields }, generateField),
    optionalNames: fields
      .filter(({ type }) => type?.modifiers.isNullable || type?.modifiers.defaultValue !== undefined)
      .map(({ name }) => name),
  };
}

function defaultsToNull({ modifiers }: Type<unknown>): boolean {
  return modifiers.isNullable === true && modifiers.defaultValue === undefined;
}

/** An expression for the value of an absent member. It throws if `type` requires one. */
function generateAbsent(type: Type<unknown>): Code {
  return defaultsToNull(type) ? js`null` : js`${bind(convertFromJson)}(${bind(type, "type")}, undefined)`;
}

/** Assigns the value to `variable`. */
function generateMember(chunk: TextChunk, schema: ValueSchema, variable: Code): MemberCode {
  const { type, projection } = schema;
  const assign = (value: Code) => js`${variable} = ${value};`;
  const generateNestedObject = () => ({ ...defineObjectScanner(generateObject(chunk, schema)), variable });
  if (type === undefined) {
    const otherwise = assign(js`${bind(parseUntypedValue)}(chunk, start, offset)`);
    if (projection) return { ifContainer: generateNestedObject(), otherwise };
    const ifNumber = { descriptor: { kind: "double" } as const, generateCode: assign };
    return { ifString: assign(generateText(chunk, schema)), ifNumber, otherwise };
  }

  const { descriptor } = type;
  const otherwise = assign(generateTypedValue(type));
  switch (descriptor.kind) {
    case "text":
      return { ifString: assign(generateText(chunk, schema)), otherwise };
    case "record":
      return { ifContainer: generateNestedObject(), otherwise };
    case "array": {
      const { isRead, path } = schema;
      const item = {
        path: `${path}[]`,
        type: descriptor.itemType,
        projection: isRead ? undefined : projection,
        isRead,
      };
      const scanner = defineArrayScanner((itemVariable) => generateMember(chunk, item, itemVariable));
      return { ifContainer: { ...scanner, variable }, otherwise };
    }
    default:
      return isDateTime(descriptor)
        ? { ifString: assign(js`${generateParser(type)}(chunk, start + 1, offset - 1)`), otherwise }
        : { ifNumber: { descriptor, generateCode: assign }, otherwise };
  }
}

function generateParser({ baseType, descriptor }: Type<unknown>): Code {
  return bind(baseType.codec.parse, `parse_${descriptor.kind}`);
}

/** An expression for a string without escapes. */
function generateText(chunk: TextChunk, { path, isRead, acceptsSlice }: ValueSchema): Code {
  if (!isRead) return js`""`;
  if (acceptsSlice)
    return js`${bind(chunk.getSlice(path), `slice${path}`)}.moveTo(start + 1, offset - 1, chunk.sliceFlags)`;
  return generateInternedString(chunk, path, js`start + 1`, js`offset - 1`);
}

/** An expression for any valid JSON value. */
function generateTypedValue(type: Type<unknown>): Code {
  const { descriptor } = type;
  const generateIsLiteral = (word: number, comment: string) =>
    js`view.getInt32(start, true) === ${annotateNumber(word, comment)}`;
  const isNumber = js`(word = view.getUint8(start)) === ${generateByteLiteral(MINUS)} || (word - ${generateByteLiteral(ZERO)}) >>> 0 <= 9`;
  const isString = js`view.getUint8(start) === ${generateByteLiteral(QUOTE)}`;
  const branches = [
    (isNumeric(descriptor) || isDateTime(descriptor)) &&
      js`${isNumber} ? ${generateParser(type)}(chunk, start, offset) :`,
    descriptor.kind === "text" && js`${isString} ? ${bind(parseEscapedText)}(chunk, start, offset) :`,
    descriptor.kind === "boolean" &&
      js`${generateIsLiteral(TRUE, "true")} ? true : ${generateIsLiteral(FALS, "fals")} ? false :`,
    defaultsToNull(type) && js`${generateIsLiteral(NULL, "null")} ? null :`,
    js`${bind(parseTypedValue)}(${bind(type, "type")}, chunk, start, offset)`,
  ];
  return joinCode(branches, " ");
}

function parseEscapedText(source: ByteSource, start: number, end: number): string {
  return checkWellFormed(JSON.parse(source.decodeUtf8(start, end)));
}

function parseTypedValue(type: Type<unknown>, source: ByteSource, start: number, end: number): unknown {
  return convertFromJson(type, parseExactJson(source.decodeUtf8(start, end)));
}

function parseUntypedValue(source: ByteSource, start: number, end: number): unknown {
  const word = source.view.getInt32(start, true);
  if (word === NULL) return null;
  if (word === TRUE || word === FALS) return word === TRUE;
  const number = scanDouble(source, start, end);
  return Number.isNaN(number) ? parseExactJson(source.decodeUtf8(start, end)) : number;
}
