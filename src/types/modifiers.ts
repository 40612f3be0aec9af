// Codec decorators for .optional(), .default() and .desc().
import { bind, type Code, js } from "../codegen/code.ts";
import { compileCode } from "../codegen/compile.ts";
import { SPACE } from "../util/ascii.ts";
import { ByteSink, type ByteSource, PADDING_BYTES } from "../util/bytes.ts";
import type { Codec } from "./codec.ts";
import { textCodec } from "./strings.ts";

function isBlank({ view }: ByteSource, start: number, end: number): boolean {
  let offset = start;
  while (offset < end && view.getUint8(offset) === SPACE) offset++;
  return offset === end;
}

/** Tests whether the field is empty. Spaces are content in text, and padding in every other type. */
function generateEmptyTest(inner: Codec<unknown>): Code {
  return inner.copy === textCodec.copy ? js`start === end` : js`${bind(isBlank)}(source, start, end)`;
}

/** The encoding is the byte 0 for null, or the byte 1 followed by the encoding of `inner`. */
export function createOptionalCodec(typeName: string, inner: Codec<unknown>): Codec<unknown> {
  const bindInner = (method: keyof Codec<unknown>) => bind(inner[method], method);
  const generateWriter = (write: Code) => js`(sink, value) => {
    sink.writeByte(value == null ? 0 : 1);
    if (value != null) ${write}(sink, value);
  }`;
  const generateReader = (read: Code, nullResult: Code) =>
    js`(source) => source.readByte() === 0 ? ${nullResult} : ${read}(source)`;
  return compileCode(
    typeName,
    js`{
      copy: (value) => value == null ? null : ${bindInner("copy")}(value),
      writeKey: ${generateWriter(bindInner("writeKey"))},
      readKey: ${generateReader(bindInner("readKey"), js`null`)},
      hashKey: ${generateReader(bindInner("hashKey"), js`0`)},
      writeValue: ${generateWriter(bindInner("writeValue"))},
      readValue: ${generateReader(bindInner("readValue"), js`null`)},
      parse: (source, start, end) => ${generateEmptyTest(inner)} ? null : ${bindInner("parse")}(source, start, end),
      writeText(sink, value) { if (value != null) ${bindInner("writeText")}(sink, value); },
    }`,
  );
}

/** Parses an empty field as `defaultValue`. An object is copied each time, because `map` may modify its record. */
export function createDefaultCodec(typeName: string, inner: Codec<unknown>, defaultValue: unknown): Codec<unknown> {
  const constant = bind(defaultValue, "defaultValue");
  const value = typeof defaultValue === "object" ? js`${bind(inner.copy, "copy")}(${constant})` : constant;
  const parse = compileCode<Codec<unknown>["parse"]>(
    typeName,
    js`(source, start, end) => ${generateEmptyTest(inner)} ? ${value} : ${bind(inner.parse, "parse")}(source, start, end)`,
  );
  return { ...inner, parse };
}

const INITIAL_PREFIX_BYTES = 32;

/** Inverting every bit of a key reverses the order, because the encoding is prefix-free. */
export function createDescendingCodec<Value>(inner: Codec<Value>): Codec<Value> {
  const restored = new ByteSink();

  /** Only `inner` can find the end of its key, so this inverts a growing prefix of `source` until it has the entire key. */
  function restoreKey(source: ByteSource): ByteSource {
    const available = source.bytes.length - PADDING_BYTES - source.readOffset;
    for (let prefixBytes = INITIAL_PREFIX_BYTES; ; prefixBytes *= 4) {
      const count = Math.min(prefixBytes, available);
      restored.length = 0;
      restored.writeRange(source, source.readOffset, source.readOffset + count);
      invertBytesFrom(restored, 0);
      if (hasCompleteKey(inner, restored, count) || count === available) break;
    }
    source.readOffset += restored.readOffset;
    restored.readOffset = 0;
    restored.invalidateStringCache();
    return restored;
  }

  return {
    ...inner,
    writeKey(sink, value) {
      const start = sink.length;
      inner.writeKey(sink, value);
      invertBytesFrom(sink, start);
    },
    readKey: (source) => inner.readKey(restoreKey(source)),
    hashKey: (source) => inner.hashKey(restoreKey(source)),
  };
}

/** Inverts the bytes from `start` to `length`, and up to three bytes of padding. */
export function invertBytesFrom({ view, length }: ByteSink, start: number): void {
  for (let offset = start; offset < length; offset += 4) view.setInt32(offset, ~view.getInt32(offset, true), true);
}

/** Whether the key at `start` ends within the first `count` bytes. If so, `bytes.readOffset` is left at its end. */
export function hasCompleteKey({ hashKey }: Codec<unknown>, bytes: ByteSource, count: number, start = 0): boolean {
  bytes.readOffset = start;
  try {
    hashKey(bytes);
  } catch (error) {
    if (error instanceof RangeError) return false;
    throw error;
  }
  return bytes.readOffset <= count;
}
