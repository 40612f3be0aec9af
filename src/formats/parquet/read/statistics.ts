// The minimum and maximum of a column chunk, and row-group skipping by them.
import { isNumeric } from "../../../types/type.ts";
import type { PredicateTerm } from "../../scan-predicate.ts";
import { NUMBER_BYTES, viewPlainNumbers } from "../plain-values.ts";
import { compileChecker, createDecoder } from "./conversion.ts";
import type { ColumnChunk, RowGroup } from "./footer.ts";
import { type FieldBinding, isByteArray, type LeafNode } from "./schema.ts";

/** Returns two physical values that bound the non-null values of `chunk`. They need not occur in it. */
export function decodeBounds({ element, logicalType }: LeafNode, chunk: ColumnChunk): readonly unknown[] | undefined {
  if (isByteArray(element)) {
    const isValid = logicalType.kind !== "decimal" || chunk.bounds?.every(({ length }) => length > 0);
    return isValid ? chunk.bounds : undefined;
  }
  const bounds = chunk.bounds ?? (logicalType.kind === "unsigned" ? undefined : chunk.signedBounds);
  if (!bounds?.every(({ length }) => length === NUMBER_BYTES[element.type!])) return undefined;
  return bounds.map((bytes) => viewPlainNumbers(element.type, bytes, 1)!.at(0));
}

/** Returns a function that is false for a row group in which no row can pass `term`, a term of the column `binding`. */
export function createGroupFilter(
  { test, mayMatchRange }: PredicateTerm,
  { node, type }: FieldBinding,
): (group: RowGroup) => boolean {
  const { descriptor } = type;
  if (node.kind !== "leaf" || mayMatchRange === undefined) return () => true;
  // The conversion must preserve the order of the statistics.
  const { kind } = node.logicalType;
  const isText = kind === "string" && descriptor.kind === "text";
  const isNumber =
    isNumeric(descriptor) && descriptor.kind !== "bigint" && ["integer", "unsigned", "decimal", "float"].includes(kind);
  const isTime = (kind === "date" || kind === "timestamp") && descriptor.kind === kind;
  if (!isText && !isNumber && !isTime) return () => true;

  const decode = isText ? String : (createDecoder(node, type) ?? ((physical) => physical));
  const check = compileChecker(node, type);
  return (group) => {
    const chunk = group.readChunk(node);
    try {
      // The statistics omit nulls and NaN. In JavaScript, `null < 1` is true.
      if (node.isOptional && chunk.nullCount !== 0 && test(check(null) as never)) return true;
      if (kind === "float" && test(NaN as never)) return true;
      if (chunk.nullCount === chunk.valueCount) return false;
      const [min, max] =
        decodeBounds(node, chunk)?.map((bound) => check(decode(bound as never)) as number | string) ?? [];
      return !(min! <= max!) || mayMatchRange(min!, max!);
    } catch {
      // The error is reported when the row that causes it is read.
      return true;
    }
  };
}
