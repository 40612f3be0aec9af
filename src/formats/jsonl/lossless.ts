// Reads JSON Lines, or one JSON array, without rounding any number. It is for `convert`, where `jsonl()` cannot do that.
import { parseExactJson } from "../../types/exact-json.ts";
import { convertFromJson } from "../../types/json.ts";
import { getField, isPlainObject, type Type } from "../../types/type.ts";
import type { ReadRequest, RecordReader } from "../format.ts";
import { type LineParser, LineReader } from "../lines.ts";
import { JsonArrayReader } from "./json-array.ts";
import { createJsonLineParser } from "./reader.ts";

/** A number that a double may not hold. */
const LONG_NUMBER = /\d[\d.]{15}|\de[+-]?\d{3}/i;

/** Without `type`, a long number is a `JSON.rawJSON`. With it, a `t.text` field has the JSON text of a non-string. */
export async function openLosslessReader(
  request: ReadRequest,
  type: Type<unknown> | undefined,
  isArray: boolean,
): Promise<RecordReader<unknown>> {
  const convert = (value: unknown, text: string) => {
    const exact = LONG_NUMBER.test(text) ? JSON.parse(text.trim(), keepLongNumber) : value;
    return type ? convertFromJson(type, stringifyTextFields(type, exact)) : exact;
  };
  if (isArray) return new ConvertingArrayReader(request, convert);
  const parseLine = createJsonLineParser();
  const parse: LineParser<unknown> = (chunk, start, end) => {
    const value = parseLine(chunk, start, end);
    return value === undefined ? value : convert(value, chunk.decodeUtf8(start, end));
  };
  return new LineReader(request, parse).open();
}

class ConvertingArrayReader extends JsonArrayReader {
  private readonly convert: (value: unknown, text: string) => unknown;

  constructor(request: ReadRequest, convert: (value: unknown, text: string) => unknown) {
    super(request);
    this.convert = convert;
  }

  override next(): unknown {
    const value = super.next();
    return value === undefined ? value : this.convert(value, this.getRawRecord());
  }
}

function keepLongNumber(_name: string, value: unknown, context?: { source?: string }): unknown {
  return typeof value === "number" && LONG_NUMBER.test(context!.source!) ? JSON.rawJSON(context!.source!) : value;
}

function stringifyTextFields({ descriptor }: Type<unknown>, value: unknown): unknown {
  if (value === null || value === undefined || typeof value === "string") return value;
  if (descriptor.kind === "text") return JSON.stringify(value);
  if (descriptor.kind === "array" && Array.isArray(value))
    return value.map((item) => stringifyTextFields(descriptor.itemType, item));
  if (descriptor.kind === "record" && isPlainObject(value))
    return Object.fromEntries(
      descriptor.fields.map(({ name, type }) => [name, stringifyTextFields(type, getField(value, name))]),
    );
  return typeof value === "object" ? parseExactJson(JSON.stringify(value)) : value;
}
