// A file's schema as lists, structs and leaves, without the wrapper groups that differ between writers, and the binding of
// a record's fields to it.

import type { SchemaElement, SchemaTree } from "hyparquet";
import { createColumnFinder, formatNameList } from "../../../types/header.ts";
import type { Field, TypeDescriptor } from "../../../types/type.ts";
import { createJobError } from "../../../util/errors.ts";
import { formatValue } from "../../../util/formatting.ts";
import { listTreeLeaves } from "../schema-tree.ts";

interface NodeBase {
  readonly name: string;
  /** For messages: `address.lines[]`. */
  readonly path: string;
  readonly isOptional: boolean;
  /** The minimum definition level at which the node is not null. */
  readonly definition: number;
  /** The number of lists that contain the node. */
  readonly repetition: number;
}

export interface LeafNode extends NodeBase {
  readonly kind: "leaf";
  readonly element: SchemaTree["element"];
  readonly logicalType: LogicalType;
  /** The index of its chunk in each row group, and the path that the chunk must have. */
  readonly chunkIndex: number;
  readonly chunkPath: string;
}

/** A map is a list whose item is a struct of `key` and, unless it is a set, `value`. */
export interface ListNode extends NodeBase {
  readonly kind: "list" | "map";
  readonly item: SchemaNode;
}

/** A variant is a struct of `metadata`, `value` and `typed_value`. */
export interface StructNode extends NodeBase {
  readonly kind: "struct" | "entry" | "variant";
  readonly fields: readonly SchemaNode[];
}

export type SchemaNode = LeafNode | ListNode | StructNode;

type NodePosition = Omit<NodeBase, "isOptional">;

/** Returns the top-level columns. */
export function normalizeSchema(root: SchemaTree): SchemaNode[] {
  const chunkIndexes = new Map(root.children.flatMap(listTreeLeaves).map((leaf, index) => [leaf, index]));

  /** `position` has the levels of the parent. */
  function convertField(tree: SchemaTree, position: NodePosition): SchemaNode {
    const { repetition_type: repetitionType } = tree.element;
    if (repetitionType === "REPEATED") {
      const item = convertValue(tree, { ...getItemPosition(position), isOptional: false });
      return { ...position, isOptional: false, kind: "list", item };
    }
    const isOptional = repetitionType !== "REQUIRED";
    return convertValue(tree, { ...position, isOptional, definition: position.definition + Number(isOptional) });
  }

  function convertValue(tree: SchemaTree, base: NodeBase): SchemaNode {
    const { element, children, path } = tree;
    const [repeated] = children;
    if (repeated === undefined) {
      const chunk = { chunkIndex: chunkIndexes.get(tree)!, chunkPath: path.join(".") };
      return { ...base, ...chunk, kind: "leaf", element, logicalType: getLogicalType(element) };
    }
    const annotation = element.logical_type?.type ?? element.converted_type;
    const isCollection = children.length === 1 && repeated.element.repetition_type === "REPEATED";
    const itemBase = { ...getItemPosition(base), isOptional: false };
    if (isCollection && annotation === "LIST") {
      const isWrapped = isItemWrapper(repeated, element.name);
      const item = isWrapped ? convertField(repeated.children[0]!, itemBase) : convertValue(repeated, itemBase);
      return { ...base, kind: "list", item };
    }
    // Old versions of Hive and Avro put MAP_KEY_VALUE where MAP belongs.
    if (isCollection && annotation?.startsWith("MAP") && [1, 2].includes(repeated.children.length)) {
      const fields = repeated.children.map((child, index) => convertChild(child, itemBase, index ? "value" : "key"));
      return { ...base, kind: "map", item: { ...itemBase, kind: "entry", fields } };
    }
    const fields = children.map((child) => convertChild(child, base, child.element.name));
    return { ...base, kind: annotation === "VARIANT" ? "variant" : "struct", fields };
  }

  function convertChild(child: SchemaTree, parent: NodePosition, name: string): SchemaNode {
    return convertField(child, { ...parent, name, path: `${parent.path}.${name}` });
  }

  return root.children.map((child) => {
    const { name } = child.element;
    return convertField(child, { name, path: name, definition: 0, repetition: 0 });
  });
}

function getItemPosition({ name, path, definition, repetition }: NodePosition): NodePosition {
  return { name, path: `${path}[]`, definition: definition + 1, repetition: repetition + 1 };
}

/** The backward-compatibility rules for LIST in Parquet's LogicalTypes.md. If false, the repeated field is itself the item. */
function isItemWrapper({ element, children }: SchemaTree, listName: string): boolean {
  if (children.length !== 1 || children[0]!.element.repetition_type === "REPEATED") return false;
  return element.name !== "array" && element.name !== `${listName}_tuple`;
}

export function listLeaves(node: SchemaNode): LeafNode[] {
  if (node.kind === "leaf") return [node];
  return "item" in node ? listLeaves(node.item) : node.fields.flatMap(listLeaves);
}

/** The fractional digits of a second in each time unit. */
const FRACTION_DIGITS = { MILLIS: 3, MICROS: 6, NANOS: 9 };

/** The meaning of a leaf's physical values, from its `logical_type` or its deprecated `converted_type`. */
export type LogicalType =
  | { readonly kind: "boolean" | "integer" | "unsigned" | "float" | "float16" | "date" | "int96" }
  | { readonly kind: "string" | "json" | "binary" | "uuid" | "interval" }
  | { readonly kind: "decimal"; readonly scale: number; readonly precision: number | undefined }
  | { readonly kind: "time" | "timestamp"; readonly fractionDigits: number };

function getLogicalType(element: SchemaElement): LogicalType {
  const { type, converted_type: converted = "", logical_type: logical } = element;
  const isAnnotated = (name: string) => converted === name || logical?.type === name;
  if (isAnnotated("DECIMAL")) {
    const { scale = 0, precision } = logical?.type === "DECIMAL" ? logical : element;
    if (!(scale >= 0 && scale <= 1000)) throw new Error(`a decimal column has the scale ${scale}, outside 0 to 1000`);
    return { kind: "decimal", scale, precision };
  }
  if (isAnnotated("DATE")) return { kind: "date" };
  if (logical?.type === "TIME" || logical?.type === "TIMESTAMP")
    return { kind: logical.type === "TIME" ? "time" : "timestamp", fractionDigits: FRACTION_DIGITS[logical.unit] };
  if (converted.startsWith("TIME")) {
    const fractionDigits = FRACTION_DIGITS[converted.endsWith("MICROS") ? "MICROS" : "MILLIS"];
    return { kind: converted.startsWith("TIMESTAMP") ? "timestamp" : "time", fractionDigits };
  }
  if (isAnnotated("UUID")) return { kind: "uuid" };
  if (isAnnotated("INTERVAL")) return { kind: "interval" };
  if (isAnnotated("FLOAT16")) return { kind: "float16" };
  if (isAnnotated("JSON")) return { kind: "json" };
  if (["UTF8", "STRING", "ENUM"].some(isAnnotated)) return { kind: "string" };
  if (isByteArray(element)) return { kind: "binary" };
  if (type === "INT96") return { kind: "int96" };
  if (type === "BOOLEAN") return { kind: "boolean" };
  if (type === "FLOAT" || type === "DOUBLE") return { kind: "float" };
  const isUnsigned = converted.startsWith("UINT") || (logical?.type === "INTEGER" && !logical.isSigned);
  return { kind: isUnsigned ? "unsigned" : "integer" };
}

export function isByteArray({ type }: SchemaElement): boolean {
  return type === "BYTE_ARRAY" || type === "FIXED_LEN_BYTE_ARRAY";
}

/** Whether the file declares the column's bytes to be UTF-8. */
export function isUtf8Type({ kind }: LogicalType): boolean {
  return kind === "string" || kind === "json";
}

/** A record's field, and the column or nested field that it is read from. */
export interface FieldBinding extends Field {
  readonly node: SchemaNode;
}

/** Matches names as `csv()` does. `parent` is the struct that contains `nodes`, unless they are top-level columns. */
export function bindFields(
  fields: readonly Field[],
  nodes: readonly SchemaNode[],
  parent?: SchemaNode,
): FieldBinding[] {
  const names = nodes.map(({ name }) => name);
  const findColumns = createColumnFinder(names);
  const location = parent ? ` in ${formatValue(parent.path)}` : "";
  return fields.map((field) => {
    const matches = findColumns(field.name).map((index) => nodes[index]!);
    if (matches.length === 1) return { ...field, node: matches[0]! };
    if (matches.length === 0) {
      const hint = `Name the record's fields after the columns${location}: ${formatNameList(names)}.`;
      throw createJobError(`the column ${formatValue(field.name)} was not found${location}`, hint);
    }
    const matchedNames = matches.map(({ name }) => name);
    const hint =
      new Set(matchedNames).size > 1
        ? "Rename the field to match one of them exactly."
        : "Remove the field, or write the file with distinct column names.";
    throw createJobError(
      `the field ${formatValue(field.name)} matches the columns ${formatNameList(matchedNames)}${location}`,
      hint,
    );
  });
}

/** Binds a struct to a record by name, or a map's entry to a tuple by index. Returns undefined for other combinations. */
export function bindStruct(node: StructNode, descriptor: TypeDescriptor): FieldBinding[] | undefined {
  if (node.kind === "variant" || !("fields" in descriptor) || descriptor.fields.length === 0) return undefined;
  if (descriptor.kind === "record") return bindFields(descriptor.fields, node.fields, node);
  if (node.kind !== "entry" || descriptor.fields.length !== node.fields.length) return undefined;
  return descriptor.fields.map((field, index) => ({ ...field, node: node.fields[index]! }));
}
