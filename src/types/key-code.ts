// Generated code that encodes and decodes keys. The common case of each field is inline, because V8 inlines only a few
// calls in a function. It falls back to the type's codec.
import { annotateNumber, bind, type Code, js, needsSplitting } from "../codegen/code.ts";
import { compileCode } from "../codegen/compile.ts";
import { CONTROL_BYTE_LIMITS } from "../util/ascii.ts";
import { type ByteSource, MAY_HAVE_CONTROLS, SIGN_BIT, TextSlice } from "../util/bytes.ts";
import { findFirstMatch, HIGH_BITS } from "../util/swar.ts";
import { generateCompositeCheck, generateCompositeLiteral, generateFieldAccess } from "./composite-code.ts";
import { doubleCodec } from "./floats.ts";
import { intCodec, longCodec } from "./integers.ts";
import { textCodec } from "./strings.ts";
import { type CompositeDescriptor, isComposite, type Type } from "./type.ts";

/** Statements that do what `type.codec.writeKey` does, for the variables `sink` and `key`. */
export function generateWriteKey(type: Type<unknown>, key: Code): Code {
  const composite = getInlinableComposite(type);
  if (composite === undefined) return generateWriteField(type, key);
  const isValid =
    composite.kind === "tuple" ? js`Array.isArray(${key}) && ${key}.length === ${composite.fields.length}` : js`false`;
  return js`if (!(${isValid})) { ${generateCompositeCheck(key, composite)} }
    ${composite.fields.map((field) => generateWriteField(field.type, generateFieldAccess(key, composite, field)))}`;
}

/** Undefined unless the key of `type` is the concatenation of those of a few fields. */
function getInlinableComposite({ descriptor, codec, baseType }: Type<unknown>): CompositeDescriptor | undefined {
  const isUnmodified = codec.writeKey === baseType.codec.writeKey;
  return isComposite(descriptor) && isUnmodified && !needsSplitting(descriptor.fields.length) ? descriptor : undefined;
}

function generateWriteField(type: Type<unknown>, value: Code): Code {
  const call = js`${bind(type.codec.writeKey, `writeKey_${type.descriptor.kind}`)}(sink, field);`;
  const fastPath = generateFastPath(type);
  return js`{ const field = ${value}; ${fastPath && js`${fastPath} else`} ${call} }`;
}

/** An `if` statement that writes the variable `field`. */
function generateFastPath({ codec, modifiers, baseType }: Type<unknown>): Code | undefined {
  if (codec.writeKey === textCodec.writeKey) return generateWriteSlice();
  if (codec.writeKey === longCodec.writeKey) return generateWriteLong();
  if (modifiers.isNullable) return undefined;
  const inversionMask = modifiers.isDescending ? -1 : 0;
  if (baseType.codec.writeKey === intCodec.writeKey) return generateWriteInt(inversionMask);
  return baseType.codec.writeKey === doubleCodec.writeKey ? generateWriteDouble(inversionMask) : undefined;
}

/** Text without control bytes is encoded as its bytes and a zero. */
function generateWriteSlice(): Code {
  const copyWords = [0, 4, 8, 12].map(
    (offset) =>
      js`to.setInt32((offset + ${offset}) | 0, from.getInt32((offset + distance + ${offset}) | 0, true), true);`,
  );
  return js`if (typeof field === "object" && field?.constructor === ${bind(TextSlice)}
      && field.flags < ${annotateNumber(MAY_HAVE_CONTROLS, "MAY_HAVE_CONTROLS")}) {
    let offset = sink.length;
    const distance = (field.start - offset) | 0, end = (field.end - distance) | 0;
    if (end >= sink.capacity) sink.reserve(end + 1 - offset);
    const from = field.source.view, to = sink.view;
    do { ${copyWords} } while ((offset = (offset + 16) | 0) < end);
    to.setUint8(end, 0);
    sink.length = end + 1;
  }`;
}

function generateWriteInt(inversionMask: number): Code {
  return js`if (typeof field === "number" && (field | 0) === field && sink.length + 4 <= sink.capacity) {
    sink.view.setInt32(sink.length, field ^ ${annotateNumber(SIGN_BIT ^ inversionMask, "sign and direction")});
    sink.length += 4;
  }`;
}

/** A long that is not negative is its length, then its significant bytes. */
function generateWriteLong(): Code {
  return js`if (typeof field === "number" && (field & 0x7fffffff) === field && sink.length + 5 <= sink.capacity) {
    const { view, length } = sink, byteCount = (39 - Math.clz32(field)) >> 3;
    view.setUint8(length, 0x80 + byteCount);
    view.setInt32(length + 1, field << (32 - 8 * byteCount));
    sink.length = length + 1 + byteCount;
  }`;
}

/** A positive number needs only its sign bit flipped, as negating it does. */
function generateWriteDouble(inversionMask: number): Code {
  const invertWords = [0, 4].map(
    (offset) => js`view.setInt32(length + ${offset}, ~view.getInt32(length + ${offset}, true), true);`,
  );
  return js`if (typeof field === "number" && field > 0 && sink.length + 8 <= sink.capacity) {
    const { view, length } = sink;
    view.setFloat64(length, -field);
    ${inversionMask !== 0 && invertWords}
    sink.length = length + 8;
  }`;
}

/** A record whose key has been copied to the start of another buffer. */
type KeySource = ByteSource & { readonly keyStart: number };

/**
 * Like `type.codec.readKey`, but a text field for which `acceptsSlice` is true may be a reused `TextSlice` of `keyCopy`.
 * A key that is not a tuple is its own field 0.
 */
export function compileKeyReader(
  type: Type<unknown>,
  keyCopy: ByteSource,
  acceptsSlice: (fieldIndex: number) => boolean,
): (source: KeySource) => unknown {
  const generateRead = ({ codec: { readKey }, descriptor }: Type<unknown>, index: number) =>
    readKey === textCodec.readKey && acceptsSlice(index)
      ? js`${bind(readKeyAsSlice)}(source, ${bind(new TextSlice(keyCopy), "slice")})`
      : js`${bind(readKey, `readKey_${descriptor.kind}`)}(source)`;
  const composite = getInlinableComposite(type);
  const key = composite
    ? generateCompositeLiteral(composite, (field, index) => generateRead(field.type, index))
    : generateRead(type, 0);
  return compileCode(type.name, js`function readKey(source) { return ${key}; }`);
}

/** Returns a string unless the text is ASCII without control bytes. */
function readKeyAsSlice(source: KeySource, slice: TextSlice): TextSlice | string {
  const { view, readOffset: start, keyStart } = source;
  let end = start;
  for (let matches = 0; matches === 0; end += matches === 0 ? 4 : findFirstMatch(matches)) {
    const word = view.getInt32(end, true);
    matches = ((word - CONTROL_BYTE_LIMITS) | word) & HIGH_BITS;
  }
  if (view.getUint8(end) !== 0) return textCodec.readKey(source);
  source.readOffset = end + 1;
  return slice.moveTo(start - keyStart, end - keyStart, 0);
}
