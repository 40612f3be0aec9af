import * as fc from "fast-check";
import { expect, test } from "vitest";
import { js } from "../../src/codegen/code.ts";
import { compileCode } from "../../src/codegen/compile.ts";
import { compileKeyReader, generateWriteKey } from "../../src/types/key-code.ts";
import { t } from "../../src/types/t.ts";
import { ByteSink, createPaddedSource, MAY_HAVE_CONTROLS, NOT_ASCII, TextSlice } from "../../src/util/bytes.ts";

const text = fc.oneof(
  fc.string({ maxLength: 300, size: "max" }),
  fc.string({ unit: fc.constantFrom(..."a\0\x01\té😀") }),
);

function createSlice(string) {
  const bytes = Buffer.from(string);
  const flags = NOT_ASCII | (bytes.some((byte) => byte < 14) ? MAY_HAVE_CONTROLS : 0);
  return new TextSlice(createPaddedSource(Buffer.from(`xyz${string}xyz`))).moveTo(3, 3 + bytes.length, flags);
}

function encodeKey(writeKey, key) {
  const sink = new ByteSink();
  writeKey(sink, key);
  return sink.getWrittenBytes();
}

test.each([
  [t.text, text.map(createSlice)],
  [t.int.desc(), fc.integer()],
  [t.long, fc.oneof(fc.integer(), fc.nat(70_000), fc.maxSafeInteger(), fc.constant(-0))],
  [t.long.desc(), fc.integer()],
  [t.double, fc.double()],
  [t.double.desc(), fc.double()],
  [t.double.optional(), fc.option(fc.double())],
  [t.tuple(t.text, t.int, t.text.desc(), t.double), fc.tuple(text.map(createSlice), fc.integer(), text, fc.double())],
  [t.tuple(t.int, t.text).desc(), fc.tuple(fc.integer(), text.map(createSlice))],
])("generated code writes key %# as its codec does", async (type, keys) => {
  const writeKey = compileCode(type.name, js`(sink, key) => { ${generateWriteKey(type, js`key`)} }`);
  const property = fc.property(keys, (key) => encodeKey(writeKey, key).equals(encodeKey(type.codec.writeKey, key)));
  await fc.assert(property, { seed: 1 });
});

test("a key that is read as slices has the same text", async () => {
  const type = t.tuple(t.text, t.int, t.text);
  const keyCopy = new ByteSink();
  const readKey = compileKeyReader(type, keyCopy, (index) => index === 0);
  const property = fc.property(fc.tuple(text, fc.integer(), text), (key) => {
    keyCopy.length = 0;
    type.codec.writeKey(keyCopy, key);
    const source = createPaddedSource(Buffer.concat([Buffer.from("xyz"), keyCopy.getWrittenBytes()]));
    const [first, ...others] = readKey(Object.assign(source, { keyStart: 3, readOffset: 3 }));
    expect([String(first), ...others]).toEqual(key);
    expect(first instanceof TextSlice).toBe(/^[ -~]*$/.test(key[0]));
  });
  await fc.assert(property, { seed: 1 });
});
