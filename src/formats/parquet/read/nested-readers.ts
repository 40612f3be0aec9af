// Assembles a nested column's values, either as a declared type or as JSON text.

import { bind, js } from "../../../codegen/code.ts";
import { compileCode } from "../../../codegen/compile.ts";
import { generateComposite } from "../../../types/composite-code.ts";
import { parseExactJson } from "../../../types/exact-json.ts";
import { t } from "../../../types/t.ts";
import type { CompositeDescriptor, Type } from "../../../types/type.ts";
import {
  allowNull,
  createLeafReader,
  createListReader,
  getCursors,
  mapReader,
  type NodeReader,
  type OpenLeaf,
  skipValue,
} from "./assembly.ts";
import { compileChecker, createDecoder, isReadAsText } from "./conversion.ts";
import { createJsonFormatter } from "./scalar-text.ts";
import { bindStruct, isUtf8Type, type LeafNode, type ListNode, type SchemaNode, type StructNode } from "./schema.ts";
import { createVariantReader } from "./variant.ts";

/** Reads the values of `node` as `type`. Leaves are converted like top-level columns, and unbound leaves are not read. */
export function createTypedReader(node: SchemaNode, type: Type<unknown>, openLeaf: OpenLeaf): NodeReader {
  const check = compileChecker(node, type);
  if (node.kind === "leaf") {
    const decode = createDecoder(node, type);
    const convert = decode ? (physical: never) => check(physical === null ? null : decode(physical)) : check;
    return createLeafReader(openLeaf(node, isReadAsText(node, type)), convert);
  }
  const reader = createTypedGroupReader(node, type, openLeaf, check);
  if (reader) return allowNull(node, reader, () => check(null));
  // The remaining cases are `t.json()`, a variant, and a type mismatch, which `check` reports with the value.
  const { kind } = type.descriptor;
  return mapReader(createJsonReader(node, openLeaf), (json) => {
    if (json === "null") return check(null);
    const isKeptAsJson = kind === "json" || (kind === "text" && node.kind === "variant" && !json.startsWith('"'));
    return check(isKeptAsJson ? json : parseExactJson(json));
  });
}

function createTypedGroupReader(
  node: ListNode | StructNode,
  { descriptor }: Type<unknown>,
  openLeaf: OpenLeaf,
  check: (value: unknown) => unknown,
): NodeReader | undefined {
  if ("item" in node) {
    if (descriptor.kind === "array")
      return createListReader(node, createTypedReader(node.item, descriptor.itemType, openLeaf));
    if (node.kind === "list" && descriptor.kind === "tuple")
      return createTupleReader(node, descriptor, openLeaf, check);
    if (node.kind === "map" && descriptor.kind === "record") return createMapReader(node, descriptor, openLeaf);
    return undefined;
  }
  const fields = bindStruct(node, descriptor)?.map((field) => createTypedReader(field.node, field.type, openLeaf));
  if (fields === undefined) return undefined;
  const struct = generateComposite(
    descriptor as CompositeDescriptor,
    ({ name }, index) => js`${bind(fields[index]!.read, `read_${name}`)}()`,
  );
  const read = compileCode<NodeReader["read"]>(node.path, js`function readStruct() { return ${struct}; }`);
  return { cursors: getCursors(fields), read };
}

/** Reads a list as a tuple, which has a type for each index. */
function createTupleReader(
  node: ListNode,
  { fields }: CompositeDescriptor,
  openLeaf: OpenLeaf,
  check: (value: unknown) => unknown,
): NodeReader {
  const items = fields.map(({ type }) => createTypedReader(node.item, type, openLeaf));
  const jsonList = createListReader(node, createJsonReader(node.item, openLeaf));
  return {
    cursors: getCursors([jsonList, ...items]),
    read() {
      const jsonItems = jsonList.read();
      if (jsonItems.length !== items.length) return check(parseExactJson(`[${jsonItems}]`));
      return items.map((_, index) => readOneOf(node.item, items, index));
    },
  };
}

/** Reads a map as a record whose fields are its keys. As in JSON Lines, keys match exactly and an absent one is null. */
function createMapReader(node: ListNode, { fields }: CompositeDescriptor, openLeaf: OpenLeaf): NodeReader | undefined {
  const [keyNode, valueNode] = (node.item as StructNode).fields;
  if (keyNode?.kind !== "leaf" || valueNode === undefined) return undefined;
  const key = createTypedReader(keyNode, t.text, openLeaf);
  const values = fields.map(({ type }) => createTypedReader(valueNode, type, openLeaf));
  const checkers = fields.map(({ name, type }) => compileChecker({ ...valueNode, path: `${node.path}.${name}` }, type));
  const indexes = new Map<unknown, number>(fields.map(({ name }, index) => [name, index]));
  const entries = createListReader(node, {
    cursors: getCursors([key, ...values]),
    read() {
      const index = indexes.get(key.read()) ?? -1;
      return [index, readOneOf(valueNode, values, index)] as const;
    },
  });
  return mapReader(entries, (pairs) => {
    const valueByIndex = new Map(pairs);
    return Object.fromEntries(
      fields.map(({ name }, index) => [name, valueByIndex.get(index) ?? checkers[index]!(null)]),
    );
  });
}

/** Reads the next value of `node` with the reader at `index`, if any, and moves the other readers past it. */
function readOneOf(node: SchemaNode, readers: readonly NodeReader[], index: number): unknown {
  for (const [other, { cursors }] of readers.entries()) if (other !== index) skipValue(node, cursors);
  return readers[index]?.read();
}

/** Reads the values of `node` as JSON text. Unlike an object, that preserves every digit, any key, and the key order. */
export function createJsonReader(node: SchemaNode, openLeaf: OpenLeaf): NodeReader<string> {
  if (node.kind === "leaf") {
    const format = createJsonFormatter(node);
    const batch = openLeaf(node, isUtf8Type(node.logicalType));
    return createLeafReader(batch, (physical) => (physical === null ? "null" : format(physical)));
  }
  return allowNull(node, createJsonGroupReader(node, openLeaf), () => "null");
}

function createJsonGroupReader(node: Exclude<SchemaNode, LeafNode>, openLeaf: OpenLeaf): NodeReader<string> {
  if ("item" in node) {
    if (node.kind === "list")
      return mapReader(createListReader(node, createJsonReader(node.item, openLeaf)), (items) => `[${items}]`);
    const entry = createEntryReader(node.item as StructNode, openLeaf);
    return mapReader(createListReader(node, entry), (members) => `{${members}}`);
  }
  if (node.kind === "variant") return createVariantReader(node, openLeaf);
  const fields = node.fields.map((field) => createJsonReader(field, openLeaf));
  const names = node.fields.map(({ name }) => JSON.stringify(name));
  return {
    cursors: getCursors(fields),
    read: () => `{${fields.map(({ read }, index) => `${names[index]}:${read()}`)}}`,
  };
}

/** A key that is not a string becomes the string of its JSON. */
function createEntryReader({ fields }: StructNode, openLeaf: OpenLeaf): NodeReader<string> {
  const readers = fields.map((field) => createJsonReader(field, openLeaf));
  const [key, value] = readers;
  return {
    cursors: getCursors(readers),
    read() {
      const keyJson = key!.read();
      return `${keyJson.startsWith('"') ? keyJson : JSON.stringify(keyJson)}:${value?.read() ?? "null"}`;
    },
  };
}
