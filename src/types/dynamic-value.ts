// The value encoding of `dynamicType`: a tag byte, then the content. Every value describes itself, so a reader shares no
// state with the writer, and the bytes of a value do not depend on the values before it.
//
// An object is a header, which lists its field names, followed by its fields:
//
//   hash of the names (2 bytes) | size of the names (2) | each name as a text key | each value
//
// A list of names is a shape. The writer and the reader each cache the shapes that they see, and compile the frequent ones.
import { bind, js, literal, splitStatements } from "../codegen/code.ts";
import { compileCode } from "../codegen/compile.ts";
import { ByteSink, type ByteSource, compareBytes } from "../util/bytes.ts";
import { generateComposite } from "./composite-code.ts";
import { readStringKey, writeStringKey } from "./dynamic-key.ts";
import {
  assertAcyclic,
  CYCLE_CHECK_DEPTH,
  formatTemporal,
  getObjectKind,
  getTemporalIndex,
  getTypedArrayIndex,
  parseTemporal,
  setField,
  TYPED_ARRAY_CLASSES,
} from "./dynamic-kinds.ts";
import { rowCodec } from "./row.ts";
import { bytesCodec, detachString, textCodec } from "./strings.ts";
import { t } from "./t.ts";

const TEXT = 0;
const INT32 = 1;
const DOUBLE = 2;
const NULL = 3;
const UNDEFINED = 4;
const FALSE = 5;
const TRUE = 6;
const OBJECT = 7;
const ARRAY = 8;
const INT64 = 9;
const LARGE_BIGINT = 10;
const ILL_FORMED_TEXT = 11;
const DATE = 12;
const INSTANT = 13;
const TEMPORAL = 14;
const TYPED_ARRAY = 15;
const MAP = 16;
const SET = 17;
const ROW = 18;
/** An object as a count, then alternating names and values. */
const DICTIONARY = 19;
/** Precedes an object that has no prototype. */
const NULL_PROTOTYPE = 20;

// Beyond these limits, which keep the size of the names within 16 bits, an object is a DICTIONARY.
const MAX_SHAPE_FIELDS = 200;
const MAX_SHAPE_NAME_LENGTH = 100;
/** An object that is used as a map has a new shape almost every time, and is not worth compiling. */
const MIN_USES_TO_COMPILE = 100;
/** Each cache is cleared once its shapes have this many fields in total. */
const MAX_CACHED_FIELDS = 16_384;
/** The memory of a shape without its fields, as a number of fields. */
const SHAPE_OVERHEAD_FIELDS = 8;
const HEADER_PREFIX_BYTES = 4;

type Fields = Record<string, unknown>;

export function writeDynamicValue(sink: ByteSink, value: unknown, depth: number): void {
  if (typeof value === "string") writeString(sink, value);
  else if (typeof value === "number") writeNumber(sink, value);
  else writeOtherValue(sink, value, depth);
}

function writeString(sink: ByteSink, text: string): void {
  const isWellFormed = text.isWellFormed();
  sink.writeByte(isWellFormed ? TEXT : ILL_FORMED_TEXT);
  if (isWellFormed) textCodec.writeValue(sink, text);
  else writeStringKey(sink, text);
}

function writeNumber(sink: ByteSink, value: number): void {
  if (Object.is(value | 0, value)) writeTaggedInt(sink, INT32, value);
  else {
    sink.writeByte(DOUBLE);
    // V8 does not define the bits of a NaN.
    sink.writeDouble(Number.isNaN(value) ? NaN : value);
  }
}

function writeTaggedInt(sink: ByteSink, tag: number, value: number): void {
  sink.reserve(5);
  sink.view.setUint8(sink.length, tag);
  sink.view.setInt32(sink.length + 1, value, true);
  sink.length += 5;
}

function writeOtherValue(sink: ByteSink, value: unknown, depth: number): void {
  if (value === null || value === undefined) sink.writeByte(value === null ? NULL : UNDEFINED);
  else if (typeof value === "boolean") sink.writeByte(value ? TRUE : FALSE);
  else if (typeof value === "bigint") writeBigint(sink, value);
  else {
    if (depth === CYCLE_CHECK_DEPTH) assertAcyclic(value);
    if (Object.getPrototypeOf(value) === Object.prototype) writeFields(sink, value as Fields, depth + 1);
    else writeObject(sink, value, depth + 1);
  }
}

function writeBigint(sink: ByteSink, value: bigint): void {
  if (BigInt.asIntN(64, value) === value) {
    sink.writeByte(INT64);
    sink.reserve(8);
    sink.view.setBigInt64(sink.length, value, true);
    sink.length += 8;
  } else {
    sink.writeByte(LARGE_BIGINT);
    textCodec.writeValue(sink, value.toString(16));
  }
}

function writeObject(sink: ByteSink, value: unknown, depth: number): void {
  switch (getObjectKind(value)) {
    case "array": {
      const items = value as unknown[];
      writeTaggedInt(sink, ARRAY, items.length);
      for (let index = 0; index < items.length; index++) writeDynamicValue(sink, items[index], depth);
      break;
    }
    case "slice":
      sink.writeByte(TEXT);
      textCodec.writeValue(sink, value);
      break;
    case "object":
      if (Object.getPrototypeOf(value) === null) sink.writeByte(NULL_PROTOTYPE);
      writeFields(sink, value as Fields, depth);
      break;
    case "date":
      sink.writeByte(DATE);
      sink.writeDouble((value as Date).getTime());
      break;
    case "instant":
      sink.writeByte(INSTANT);
      t.instant.codec.writeValue(sink, value);
      break;
    case "temporal":
      sink.writeByte(TEMPORAL);
      sink.writeByte(getTemporalIndex(value as object));
      textCodec.writeValue(sink, formatTemporal(value as object));
      break;
    case "row":
      sink.writeByte(ROW);
      rowCodec.writeValue(sink, value);
      break;
    case "typedArray": {
      const { buffer, byteOffset, byteLength } = value as Uint8Array;
      sink.writeByte(TYPED_ARRAY);
      sink.writeByte(getTypedArrayIndex(value as object));
      bytesCodec.writeValue(sink, new Uint8Array(buffer, byteOffset, byteLength));
      break;
    }
    case "map":
      writeEntries(sink, MAP, (value as Map<unknown, unknown>).size, value as Map<unknown, unknown>, depth);
      break;
    case "set":
      writeTaggedInt(sink, SET, (value as Set<unknown>).size);
      for (const item of value as Set<unknown>) writeDynamicValue(sink, item, depth);
  }
}

function writeEntries(
  sink: ByteSink,
  tag: number,
  count: number,
  entries: Iterable<[unknown, unknown]>,
  depth: number,
): void {
  writeTaggedInt(sink, tag, count);
  for (const [key, value] of entries) {
    writeDynamicValue(sink, key, depth);
    writeDynamicValue(sink, value, depth);
  }
}

/** Writes and reads the objects that have one list of field names. */
class Shape {
  readonly header: ByteSink;
  private readonly names: readonly string[];
  private useCount = 0;

  constructor(names: readonly string[]) {
    const header = new ByteSink(Buffer.alloc(128));
    header.length = HEADER_PREFIX_BYTES;
    for (const name of names) writeStringKey(header, name);
    let hash = 0;
    for (let offset = HEADER_PREFIX_BYTES; offset < header.length; offset++)
      hash = Math.imul(hash ^ header.view.getUint8(offset), 0x9e3779b1);
    header.view.setUint16(0, hash >>> 16, true);
    header.view.setUint16(2, header.length - HEADER_PREFIX_BYTES, true);
    this.header = header;
    this.names = names;
  }

  /** Writes the fields of `object`, without the header. */
  write = (sink: ByteSink, object: Fields, depth: number): void => {
    if (++this.useCount === MIN_USES_TO_COMPILE) this.write = this.compileWriter();
    for (const name of this.names) writeDynamicValue(sink, object[name], depth);
  };

  read = (source: ByteSource): Fields => {
    if (++this.useCount === MIN_USES_TO_COMPILE) this.read = this.compileReader();
    const object = {};
    for (const name of this.names) setField(object, name, readDynamicValue(source));
    return object;
  };

  private compileWriter(): Shape["write"] {
    const writes = this.names.map((name) => js`${bind(writeDynamicValue)}(sink, object[${literal(name)}], depth);`);
    return compileCode(
      "dynamic shape",
      js`(sink, object, depth) => { ${splitStatements("writeFields", writes, js`sink, object, depth`)} }`,
    );
  }

  private compileReader(): Shape["read"] {
    const descriptor = { kind: "record" as const, fields: this.names.map((name) => ({ name })) };
    const object = generateComposite(descriptor, () => js`${bind(readDynamicValue)}(source)`, js`source`);
    return compileCode("dynamic shape", js`(source) => ${object}`);
  }
}

/** A node of a trie of field names, like V8's tree of map transitions. */
class ShapeNode {
  shape: Shape | undefined = undefined;
  /** The latest transition, which saves the lookup in `children`. */
  latestName: string | undefined = undefined;
  latestChild: ShapeNode | undefined = undefined;
  private children: Map<string, ShapeNode> | undefined = undefined;

  getChild(name: string): ShapeNode {
    if (this.latestChild !== undefined) this.children ??= new Map([[this.latestName!, this.latestChild]]);
    let child = this.children?.get(name);
    if (child === undefined) {
      child = new ShapeNode();
      this.children?.set(name, child);
      writerCache.fieldCount++;
    }
    this.latestName = name;
    this.latestChild = child;
    return child;
  }
}

// The caches affect only speed, so all runs on a thread can share them.
const writerCache = { root: new ShapeNode(), fieldCount: 0 };
/** The key is the first word of a header. */
const readerCache = { shapes: new Map<number, Shape>(), fieldCount: 0 };

/** Undefined if `object` exceeds the limits of a shape. */
function findShape(object: Fields): Shape | undefined {
  if (writerCache.fieldCount > MAX_CACHED_FIELDS) Object.assign(writerCache, { root: new ShapeNode(), fieldCount: 0 });
  let node = writerCache.root;
  let fieldCount = 0;
  for (const name in object) {
    if (++fieldCount > MAX_SHAPE_FIELDS) return undefined;
    if (name === node.latestName) node = node.latestChild!;
    else if (name.length > MAX_SHAPE_NAME_LENGTH) return undefined;
    else node = node.getChild(name);
  }
  if (node.shape === undefined) {
    node.shape = new Shape(Object.keys(object));
    writerCache.fieldCount += fieldCount + SHAPE_OVERHEAD_FIELDS;
  }
  return node.shape;
}

function writeFields(sink: ByteSink, object: Fields, depth: number): void {
  const shape = findShape(object);
  if (shape === undefined) {
    const entries = Object.entries(object);
    writeEntries(sink, DICTIONARY, entries.length, entries, depth);
  } else {
    sink.writeByte(OBJECT);
    sink.writeRange(shape.header, 0, shape.header.length);
    shape.write(sink, object, depth);
  }
}

export function readDynamicValue(source: ByteSource): unknown {
  const tag = source.readByte();
  if (tag === TEXT) return textCodec.readValue(source);
  if (tag === INT32) return readInt(source);
  return tag === DOUBLE ? source.readDouble() : readOtherValue(source, tag);
}

function readInt(source: ByteSource): number {
  source.readOffset += 4;
  return source.view.getInt32(source.readOffset - 4, true);
}

function readOtherValue(source: ByteSource, tag: number): unknown {
  switch (tag) {
    case NULL:
      return null;
    case UNDEFINED:
      return undefined;
    case FALSE:
    case TRUE:
      return tag === TRUE;
    case OBJECT:
      return readShape(source).read(source);
    case ARRAY:
      return readItems(source);
    case INT64:
      source.readOffset += 8;
      return source.view.getBigInt64(source.readOffset - 8, true);
    case LARGE_BIGINT: {
      const hex = textCodec.readValue(source);
      return hex.startsWith("-") ? -BigInt(`0x${hex.slice(1)}`) : BigInt(`0x${hex}`);
    }
    case ILL_FORMED_TEXT:
      return readStringKey(source);
    case DATE:
      return new Date(source.readDouble());
    case INSTANT:
      return t.instant.codec.readValue(source);
    case TEMPORAL:
      return parseTemporal(source.readByte(), textCodec.readValue(source));
    case TYPED_ARRAY: {
      const ArrayClass = TYPED_ARRAY_CLASSES[source.readByte()]!;
      const { buffer } = bytesCodec.readValue(source);
      return ArrayClass === Buffer ? Buffer.from(buffer) : new (ArrayClass as Int8ArrayConstructor)(buffer);
    }
    case MAP: {
      const map = new Map();
      for (let count = readInt(source); count > 0; count--) map.set(readDynamicValue(source), readDynamicValue(source));
      return map;
    }
    case SET:
      return new Set(readItems(source));
    case ROW:
      return rowCodec.readValue(source);
    case DICTIONARY: {
      const object = {};
      for (let count = readInt(source); count > 0; count--)
        setField(object, readDynamicValue(source) as string, readDynamicValue(source));
      return object;
    }
    default:
      return Object.setPrototypeOf(readDynamicValue(source), null);
  }
}

function readItems(source: ByteSource): unknown[] {
  const items = [];
  for (let count = readInt(source); count > 0; count--) items.push(readDynamicValue(source));
  return items;
}

function readShape(source: ByteSource): Shape {
  const { view, readOffset: start } = source;
  const prefix = view.getInt32(start, true);
  const size = HEADER_PREFIX_BYTES + (prefix >>> 16);
  const cached = readerCache.shapes.get(prefix);
  if (cached === undefined || compareBytes(view, start, size, cached.header.view, 0, size) !== 0)
    return parseShape(source, prefix, start + size);
  source.readOffset = start + size;
  return cached;
}

function parseShape(source: ByteSource, prefix: number, end: number): Shape {
  const names = [];
  source.readOffset += HEADER_PREFIX_BYTES;
  while (source.readOffset < end) names.push(readStringKey(source));
  if (readerCache.fieldCount > MAX_CACHED_FIELDS) Object.assign(readerCache, { shapes: new Map(), fieldCount: 0 });
  readerCache.fieldCount += names.length + SHAPE_OVERHEAD_FIELDS;
  // A substring would retain the source's entire string window.
  const shape = new Shape(names.map(detachString));
  readerCache.shapes.set(prefix, shape);
  return shape;
}
