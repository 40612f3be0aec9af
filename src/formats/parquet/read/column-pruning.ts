// Column pruning. A row is a bad record if any declared field is invalid for its type, whether or not `map` reads that
// field. So a column is skipped only in the row groups whose statistics prove that all its values are valid.

import { t } from "../../../types/t.ts";
import { isDateTime, isNumeric, type Type, type TypeDescriptor } from "../../../types/type.ts";
import { BadRecordError } from "../../../util/errors.ts";
import { clamp } from "../../../util/numbers.ts";
import { compileChecker, createDecoder, isInt96Instant } from "./conversion.ts";
import { narrowInteger } from "./encodings.ts";
import type { ColumnChunk, RowGroup } from "./footer.ts";
import { bindStruct, isByteArray, isUtf8Type, type LeafNode, listLeaves, type SchemaNode } from "./schema.ts";
import { decodeBounds } from "./statistics.ts";

/** Returns true only if every value of a column in `group` is valid for the declared type. */
export type ValidityProof = (group: RowGroup) => boolean;

const ALWAYS: ValidityProof = () => true;
const NEVER: ValidityProof = () => false;

export function createProof(node: SchemaNode, type: Type<unknown>): ValidityProof {
  const { modifiers, descriptor } = type;
  const acceptsNull =
    modifiers.isNullable || modifiers.defaultValue !== undefined || ["json", "none"].includes(descriptor.kind);
  const valueProof = createValueProof(node, type);
  return acceptsNull || !node.isOptional ? valueProof : combineProofs([createNoNullsProof(node), valueProof]);
}

function combineProofs(proofs: readonly ValidityProof[]): ValidityProof {
  return (group) => proofs.every((proof) => proof(group));
}

function createNoNullsProof(node: SchemaNode): ValidityProof {
  const leaves = listLeaves(node);
  return (group) =>
    leaves.some((leaf) => {
      const chunk = group.readChunk(leaf);
      const histogram = chunk.definitionHistogram;
      if (histogram?.length === leaf.definition + 1) return histogram[node.definition - 1] === 0;
      // Writers differ on whether a leaf's count includes the null lists above it.
      return leaf.repetition === node.repetition && chunk.nullCount === 0;
    });
}

/** Proves that the non-null values are valid. */
function createValueProof(node: SchemaNode, type: Type<unknown>): ValidityProof {
  const { descriptor } = type;
  if (node.kind === "leaf") {
    const proof = createLeafProof(node, type);
    return (group) => {
      const chunk = group.readChunk(node);
      return chunk.nullCount === chunk.valueCount || proof(group);
    };
  }
  if (descriptor.kind === "json") return createJsonProof(node);
  if ("item" in node) return descriptor.kind === "array" ? createProof(node.item, descriptor.itemType) : NEVER;
  const bindings = bindStruct(node, descriptor);
  return bindings ? combineProofs(bindings.map((binding) => createProof(binding.node, binding.type))) : NEVER;
}

/** `t.json()` rejects a node's JSON only if it has an integer that is not safe. */
function createJsonProof(node: SchemaNode): ValidityProof {
  if (node.kind === "variant") return NEVER;
  if (node.kind !== "leaf") return combineProofs(("item" in node ? [node.item] : node.fields).map(createJsonProof));
  const { kind } = node.logicalType;
  if (kind === "json") return NEVER;
  return kind === "integer" || kind === "unsigned" ? createValueProof(node, t.long) : ALWAYS;
}

function createLeafProof(leaf: LeafNode, type: Type<unknown>): ValidityProof {
  const { descriptor } = type;
  const { logicalType } = leaf;
  if (descriptor.kind === "bytes" && isByteArray(leaf.element)) return ALWAYS;
  // Each value must be parsed, or checked for UTF-8.
  if (logicalType.kind === "binary") return NEVER;
  if (descriptor.kind === "text" || isInt96Instant(leaf, type)) return ALWAYS;
  if (isUtf8Type(logicalType)) return NEVER;
  if (descriptor.kind === "json") return createJsonProof(leaf);
  if (logicalType.kind === "boolean") return descriptor.kind === "boolean" ? ALWAYS : NEVER;
  if (logicalType.kind === "float16")
    return descriptor.kind === "double" || descriptor.kind === "float" ? ALWAYS : NEVER;
  if (logicalType.kind === "float") {
    if (descriptor.kind === "double" || (descriptor.kind === "float" && leaf.element.type === "FLOAT")) return ALWAYS;
    if (descriptor.kind !== "float") return NEVER;
  } else if (!acceptsInterval(leaf, descriptor)) return NEVER;

  const decode = createDecoder(leaf, type) ?? ((physical) => physical);
  const check = compileChecker(leaf, type);
  return (group) => {
    try {
      for (const bound of getBounds(leaf, group.readChunk(leaf))) check(decode(bound as never));
      return true;
    } catch (error) {
      if (error instanceof BadRecordError) return false;
      throw error;
    }
  };
}

/** Whether every physical integer between two valid ones is also valid. */
function acceptsInterval({ logicalType }: LeafNode, descriptor: TypeDescriptor): boolean {
  const { kind } = descriptor;
  const acceptsScale = (scale: number) =>
    isNumeric(descriptor) &&
    (kind === "double" || kind === "float" || scale <= (kind === "decimal" ? descriptor.scale : 0));
  switch (logicalType.kind) {
    case "integer":
    case "unsigned":
      return acceptsScale(0);
    case "decimal":
      return acceptsScale(logicalType.scale);
    case "date":
      return isDateTime(descriptor);
    case "timestamp":
      return kind === "timestamp" || kind === "instant" || acceptsScale(logicalType.fractionDigits - 3);
    default:
      return false;
  }
}

/** Physical values that bound those of `chunk`. Without statistics, they are the limits of the column's type. */
function getBounds(leaf: LeafNode, chunk: ColumnChunk): readonly unknown[] {
  const { element, logicalType } = leaf;
  const bounds = decodeBounds(leaf, chunk);
  if (logicalType.kind === "float") return bounds?.every(Number.isFinite) ? bounds : [Number.MAX_VALUE];
  if (bounds) return bounds;
  if (logicalType.kind === "decimal") {
    const limit = 10n ** BigInt(clamp(logicalType.precision ?? 1000, 1, 1000)) - 1n;
    return [-limit, limit].map(narrowInteger);
  }
  const size = 2n ** (element.type === "INT32" ? 32n : 64n);
  return (logicalType.kind === "unsigned" ? [0n, size - 1n] : [-size / 2n, size / 2n - 1n]).map(narrowInteger);
}
