// Parquet's VARIANT, binary or shredded, as JSON text. hyparquet's decoder rounds decimals and drops sub-millisecond digits.

import {
  allowNull,
  createLeafReader,
  createListReader,
  getCursors,
  mapReader,
  type NodeReader,
  type OpenLeaf,
} from "./assembly.ts";
import { createJsonFormatter } from "./scalar-text.ts";
import { isUtf8Type, type LeafNode, type LogicalType, type SchemaNode, type StructNode } from "./schema.ts";

const [PRIMITIVE, SHORT_STRING, OBJECT] = [0, 1, 2];

/** Returns the JSON of the primitive whose bytes start at `offset`, after its header. */
type PrimitiveReader = (bytes: Buffer, offset: number) => string;

function createPrimitive(logicalType: LogicalType, read: (bytes: Buffer, offset: number) => unknown): PrimitiveReader {
  const format = createJsonFormatter({ element: { name: "" }, logicalType });
  return (bytes, offset) => format(read(bytes, offset) as never);
}

/** A scale, then the unscaled value in little-endian order. */
function createDecimal(width: number): PrimitiveReader {
  const readUnits = (bytes: Buffer, offset: number) => sliceChecked(bytes, offset + 1, width).toReversed();
  return (bytes, offset) => {
    const scale = bytes.readUInt8(offset);
    return createPrimitive({ kind: "decimal", scale, precision: undefined }, readUnits)(bytes, offset);
  };
}

const readInt64 = (bytes: Buffer, offset: number) => bytes.readBigInt64LE(offset);
const readLengthPrefixed = (bytes: Buffer, offset: number) =>
  sliceChecked(bytes, offset + 4, bytes.readUInt32LE(offset));
const createInteger = (width: number) =>
  createPrimitive({ kind: "integer" }, (bytes, offset) => bytes.readIntLE(offset, width));
const createTimestamp = (fractionDigits: number) => createPrimitive({ kind: "timestamp", fractionDigits }, readInt64);

/** By type id. */
const PRIMITIVES: readonly PrimitiveReader[] = [
  ...["null", "true", "false"].map((json) => () => json),
  ...[1, 2, 4].map(createInteger),
  createPrimitive({ kind: "integer" }, readInt64),
  createPrimitive({ kind: "float" }, (bytes, offset) => bytes.readDoubleLE(offset)),
  ...[4, 8, 16].map(createDecimal),
  createPrimitive({ kind: "date" }, (bytes, offset) => bytes.readInt32LE(offset)),
  ...[6, 6].map(createTimestamp),
  createPrimitive({ kind: "float" }, (bytes, offset) => bytes.readFloatLE(offset)),
  createPrimitive({ kind: "binary" }, readLengthPrefixed),
  createPrimitive({ kind: "string" }, readLengthPrefixed),
  createPrimitive({ kind: "time", fractionDigits: 6 }, readInt64),
  ...[9, 9].map(createTimestamp),
  createPrimitive({ kind: "uuid" }, (bytes, offset) => sliceChecked(bytes, offset, 16)),
];

function sliceChecked(bytes: Buffer, offset: number, length: number): Buffer {
  if (length < 0 || offset + length > bytes.length) throw new Error("a variant is truncated");
  return bytes.subarray(offset, offset + length);
}

/** The JSON of a field name in a variant's metadata. */
function readFieldName(metadata: Buffer, fieldId: number): string {
  const width = (metadata.readUInt8(0) >> 6) + 1;
  const readInteger = (index: number) => metadata.readUIntLE(1 + index * width, width);
  const nameCount = readInteger(0);
  if (fieldId >= nameCount) throw new Error(`a variant has the field id ${fieldId}, but ${nameCount} names`);
  const start = readInteger(1 + fieldId);
  const name = sliceChecked(metadata, 1 + (nameCount + 2) * width + start, readInteger(2 + fieldId) - start);
  return JSON.stringify(name.toString());
}

/** Returns the JSON of the value that starts `bytes`. `budget` detects overlapping offsets: each value needs one byte of its own. */
function formatVariant(bytes: Buffer, metadata: Buffer, budget = { valueCount: bytes.length }): string {
  if (--budget.valueCount < 0) throw new Error("the values of a variant overlap");
  const basicType = bytes.readUInt8(0) & 3;
  const header = bytes.readUInt8(0) >> 2;
  if (basicType === SHORT_STRING) return JSON.stringify(sliceChecked(bytes, 1, header).toString());
  if (basicType === PRIMITIVE) {
    if (header >= PRIMITIVES.length) throw new Error(`a variant has the unknown type id ${header}`);
    return PRIMITIVES[header]!(bytes, 1);
  }
  const isObject = basicType === OBJECT;
  const countWidth = header & (isObject ? 16 : 4) ? 4 : 1;
  const idWidth = isObject ? ((header >> 2) & 3) + 1 : 0;
  const offsetWidth = (header & 3) + 1;
  const count = bytes.readUIntLE(1, countWidth);
  const offsetsStart = 1 + countWidth + count * idWidth;
  const valuesStart = offsetsStart + (count + 1) * offsetWidth;
  const children: string[] = [];
  for (let index = 0; index < count; index++) {
    const offset = bytes.readUIntLE(offsetsStart + index * offsetWidth, offsetWidth);
    const json = formatVariant(bytes.subarray(valuesStart + offset), metadata, budget);
    const name = isObject && readFieldName(metadata, bytes.readUIntLE(1 + countWidth + index * idWidth, idWidth));
    children.push(name ? `${name}:${json}` : json);
  }
  return isObject ? `{${children}}` : `[${children}]`;
}

/** Reads a variant that is not null. */
export function createVariantReader(variant: StructNode, openLeaf: OpenLeaf): NodeReader<string> {
  const current: { metadata: Buffer } = { metadata: Buffer.alloc(0) };

  function createBytesReader(leaf: LeafNode): NodeReader<Buffer | undefined> {
    const toBuffer = ({ buffer, byteOffset, length }: Uint8Array) => Buffer.from(buffer, byteOffset, length);
    return createLeafReader(openLeaf(leaf, false), (physical) => (physical === null ? undefined : toBuffer(physical)));
  }

  /** Reads a group of `value` and `typed_value`, or undefined if the field is absent. */
  function createShreddedReader(group: SchemaNode): NodeReader<string | undefined> {
    const valueNode = findField(group, "value");
    const typedNode = findField(group, "typed_value");
    const value = valueNode?.kind === "leaf" ? createBytesReader(valueNode) : undefined;
    const typed = typedNode && createTypedValueReader(typedNode);
    if (!value && !typed) throw new Error(`the variant ${group.path} has neither value nor typed_value`);
    return {
      cursors: getCursors([value, typed].filter((reader) => reader !== undefined)),
      read() {
        const bytes = value?.read();
        const unshredded = bytes && formatVariant(bytes, current.metadata);
        const shredded = typed?.read();
        if (shredded === undefined || unshredded === undefined) return shredded ?? unshredded;
        // Both are objects, and each has some of the fields.
        return `{${[shredded, unshredded].map((json) => json.slice(1, -1)).filter(Boolean)}}`;
      },
    };
  }

  function createTypedValueReader(node: SchemaNode): NodeReader<string | undefined> {
    if (node.kind === "leaf") {
      const format = createJsonFormatter(node);
      const batch = openLeaf(node, isUtf8Type(node.logicalType));
      return createLeafReader(batch, (physical) => (physical === null ? undefined : format(physical)));
    }
    if ("item" in node) {
      const item = mapReader(createShreddedReader(node.item), (json) => json ?? "null");
      const list = mapReader(createListReader(node, item), (items) => `[${items}]`);
      return allowNull<string | undefined>(node, list, () => undefined);
    }
    const members = node.fields.map((field) =>
      mapReader(createShreddedReader(field), (json) => json && `${JSON.stringify(field.name)}:${json}`),
    );
    const read = () => `{${members.map((member) => member.read()).filter(Boolean)}}`;
    return allowNull<string | undefined>(node, { cursors: getCursors(members), read }, () => undefined);
  }

  const metadataNode = findField(variant, "metadata");
  if (metadataNode?.kind !== "leaf") throw new Error(`the variant ${variant.path} has no metadata`);
  const metadata = createBytesReader(metadataNode);
  const root = createShreddedReader(variant);
  return {
    cursors: getCursors([metadata, root]),
    read() {
      current.metadata = metadata.read() ?? Buffer.alloc(0);
      return root.read() ?? "null";
    },
  };
}

function findField(node: SchemaNode, name: string): SchemaNode | undefined {
  return "fields" in node ? node.fields.find((field) => field.name === name) : undefined;
}
