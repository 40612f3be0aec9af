// The codecs of t.boolean and t.none.
import type { ByteSink, ByteSource } from "../util/bytes.ts";
import { type Codec, createParseError, TypeMismatchError } from "./codec.ts";

function checkBoolean(value: unknown): boolean {
  if (typeof value === "boolean") return value;
  throw new TypeMismatchError("true or false", value);
}

const writeBoolean = (sink: ByteSink, value: unknown) => sink.writeByte(checkBoolean(value) ? 1 : 0);
const readBoolean = (source: ByteSource) => source.readByte() === 1;

export const booleanCodec: Codec<boolean> = {
  copy: checkBoolean,
  writeKey: writeBoolean,
  readKey: readBoolean,
  // BooleanWritable hashes true to 0 and false to 1.
  hashKey: (source) => 1 - source.readByte(),
  writeValue: writeBoolean,
  readValue: readBoolean,
  parse(source, start, end) {
    const text = source.decodeUtf8(start, end).trim();
    if (/^(true|t|yes|y|1)$/i.test(text)) return true;
    if (/^(false|f|no|n|0)$/i.test(text)) return false;
    throw createParseError("true or false", source, start, end);
  },
  writeText: (sink, value) => sink.writeAscii(String(checkBoolean(value))),
};

function checkNone(value: unknown): null {
  if (value === null || value === undefined) return null;
  throw new TypeMismatchError("null", value);
}

const writeNone = (_sink: ByteSink, value: unknown) => void checkNone(value);

export const noneCodec: Codec<null> = {
  copy: checkNone,
  writeKey: writeNone,
  readKey: () => null,
  hashKey: () => 0,
  writeValue: writeNone,
  readValue: () => null,
  parse: (source, start, end) => checkNone(start === end ? null : source.decodeUtf8(start, end)),
  writeText: writeNone,
};
