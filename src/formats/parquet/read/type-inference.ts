// Derives the types with which to read Parquet files without loss, from their schemas and statistics.
import type { ReadableFile } from "../../../storage/file-system.ts";
import { FIELD_KEY_SEPARATOR } from "../../../types/field-path.ts";
import { createColumnFinder } from "../../../types/header.ts";
import { createRecordType, t } from "../../../types/t.ts";
import { type Field, isNumeric, type Type } from "../../../types/type.ts";
import { createJobError } from "../../../util/errors.ts";
import { formatValue } from "../../../util/formatting.ts";
import { mergeColumnNames } from "../../column-union.ts";
import { createProof } from "./column-pruning.ts";
import { type Footer, readFooter } from "./footer.ts";
import type { LeafNode, SchemaNode } from "./schema.ts";

type AnyType = Type<unknown>;

const MAX_DECIMAL_SCALE = 15;
const MERGE_HINT =
  "Read the files separately and call union, or declare their common columns with parquet(t.record(…)).";
/** In each list, a type holds every value of those before it. */
const WIDENING_ORDERS: readonly (readonly AnyType[])[] = [
  [t.int, t.long, t.bigint],
  [t.int, t.double],
  [t.float, t.double],
  [t.instant.epochUnit("microseconds"), t.instant],
];

export async function inferParquetFields(file: ReadableFile): Promise<Field[]> {
  const footer = await readFooter(file);
  return footer.columns.map((node) => ({ name: node.name, type: inferNodeType(node, footer) }));
}

/** Those of `keys`, which are keys of `indexFields`, that match no column or struct field of `file`. */
export async function findAbsentColumns(file: ReadableFile, keys: readonly string[]): Promise<string[]> {
  const { columns } = await readFooter(file);
  return keys.filter((key) => isAbsent(columns, key.split(FIELD_KEY_SEPARATOR)));
}

function isAbsent(nodes: readonly SchemaNode[], [name, ...nestedNames]: readonly string[]): boolean {
  const [index] = createColumnFinder(nodes.map((node) => node.name))(name!);
  if (index === undefined) return true;
  let node = nodes[index]!;
  while (node.kind === "list") node = node.item;
  return nestedNames.length > 0 && node.kind === "struct" && isAbsent(node.fields, nestedNames);
}

function inferNodeType(node: SchemaNode, footer: Footer): AnyType {
  const type = inferBaseType(node, footer);
  return node.isOptional && type.descriptor.kind !== "json" ? type.optional() : type;
}

function inferBaseType(node: SchemaNode, footer: Footer): AnyType {
  if (node.kind === "leaf") {
    const candidates = listCandidateTypes(node);
    const isValid = (type: AnyType) => footer.groups.every(createProof(node, type.optional()));
    return candidates.slice(0, -1).find(isValid) ?? candidates.at(-1)!;
  }
  if ("item" in node) return t.array(inferNodeType(node.item, footer));
  if (node.kind === "variant") return t.json();
  return createRecordType(node.fields.map((field) => ({ name: field.name, type: inferNodeType(field, footer) })));
}

/** The last type holds any value. An earlier one is used if the statistics prove that it holds the file's values. */
function listCandidateTypes({ logicalType, element }: LeafNode): AnyType[] {
  switch (logicalType.kind) {
    case "boolean":
      return [t.boolean];
    case "integer":
      return element.type === "INT32" ? [t.int] : [t.long, t.bigint];
    case "unsigned":
      return element.type === "INT32" ? [t.long] : [t.long, t.bigint, t.text];
    case "float":
      return [element.type === "FLOAT" ? t.float : t.double];
    case "float16":
      return [t.float];
    case "decimal":
      return logicalType.scale <= MAX_DECIMAL_SCALE ? [t.decimal(logicalType.scale), t.text] : [t.text];
    case "date":
      return [t.date, t.text];
    case "timestamp":
      return [logicalType.fractionDigits > 6 ? t.instant : t.instant.epochUnit("microseconds")];
    case "int96":
      // Spark's values have microseconds, and years beyond the range of 64-bit nanoseconds. Reading is exact in any case.
      return [t.instant.epochUnit("microseconds")];
    case "json":
      return [t.json()];
    case "binary":
      return [t.bytes];
    default:
      return [t.text];
  }
}

/** Returns fields that read both the earlier files and one with `fields`: a union by name. Throws if there are none. */
export function mergeParquetFields(earlierFields: readonly Field[], fields: readonly Field[], prefix = ""): Field[] {
  const getNames = (list: readonly Field[]) => list.map(({ name }) => name);
  const findColumns = createColumnFinder(getNames(fields));
  return mergeColumnNames(getNames(earlierFields), getNames(fields)).map((name, index) => {
    const earlier = earlierFields[index]?.type;
    const current = fields[findColumns(name)[0]!]?.type;
    return {
      name,
      type: earlier && current ? mergeTypes(earlier, current, prefix + name) : (earlier ?? current)!.optional(),
    };
  });
}

function mergeTypes(earlier: AnyType, current: AnyType, path: string): AnyType {
  if (earlier.name === current.name) return earlier;
  const type = mergeBaseTypes(earlier.baseType, current.baseType, path);
  return earlier.modifiers.isNullable || current.modifiers.isNullable ? type.optional() : type;
}

function mergeBaseTypes(earlier: AnyType, current: AnyType, path: string): AnyType {
  const [a, b] = [earlier.descriptor, current.descriptor];
  if (earlier.name === current.name) return earlier;
  if (a.kind === "array" && b.kind === "array") return t.array(mergeTypes(a.itemType, b.itemType, `${path}[]`));
  if (a.kind === "record" && b.kind === "record")
    return createRecordType(mergeParquetFields(a.fields, b.fields, `${path}.`));
  const isEither = ({ name }: AnyType) => name === earlier.name || name === current.name;
  const widened = WIDENING_ORDERS.map((order) => order.filter(isEither)).find(({ length }) => length === 2)?.[1];
  if (widened) return widened;
  // The statistics of one file can rule out the type that those of another allow.
  const other = a.kind === "text" ? b : b.kind === "text" ? a : undefined;
  if (other?.kind === "decimal" || other?.kind === "date") return t.text;
  const hint =
    isNumeric(a) && isNumeric(b) ? "Declare it in parquet(t.record(…)), as t.double for example." : MERGE_HINT;
  throw createJobError(
    `the column ${formatValue(path)} is ${current.name} here, but ${earlier.name} in an earlier file`,
    hint,
  );
}
