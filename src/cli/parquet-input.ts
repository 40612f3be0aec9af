// Finds the row type with which a built-in command reads Parquet files. The job needs it before any task starts.
import { parquet } from "../api/factories.ts";
import { resolveFileSource } from "../dataset/file-source.ts";
import { toTypeSpec } from "../frontends/builtin/parquet-table.ts";
import type { TypeSpec } from "../frontends/builtin/spec.ts";
import { findDirectoryColumns, inferValuesType } from "../planner/tables/partition-discovery.ts";
import type { FileSystemRegistry } from "../storage/file-system-registry.ts";
import { getAllPartitionTexts } from "../storage/partition-paths.ts";
import { findFieldPath } from "../types/field-path.ts";
import { createColumnFinder, formatNameList } from "../types/header.ts";
import { createRecordType, t } from "../types/t.ts";
import type { Field } from "../types/type.ts";
import { createUsageError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";

/** The columns of all files and of their directories or, unless `keepsRows`, only the fields `names`. */
export async function inferRowType(
  paths: readonly string[],
  names: readonly string[],
  keepsRows: boolean,
  fileSystems: FileSystemRegistry,
): Promise<TypeSpec> {
  const { schema, files } = await resolveFileSource({ kind: "files", paths, format: parquet() }, "", fileSystems, {});
  const fields = Array.from(schema.columns ?? [], ([name, type = t.text.optional()]) => ({ name, type }));
  const directoryColumns = await findDirectoryColumns(parquet(), files, fileSystems, getAllPartitionTexts);
  const findDirectories = createColumnFinder(directoryColumns.map(({ name }) => name));
  const fieldPaths = names.map((name) => {
    const directory = directoryColumns[findDirectories(name)[0]!];
    if (directory && !findFieldPath(createRecordType(fields), name))
      fields.push({ name: directory.name, type: inferValuesType(directory.values) ?? t.text.optional() });
    const path = findFieldPath(createRecordType(fields), name);
    if (path) return path;
    throw createUsageError(
      `There is no column ${formatValue(name)}.`,
      `The input's columns are ${formatNameList(listFieldNames(fields))}.`,
    );
  });
  return toTypeSpec(createRecordType(keepsRows ? fields : selectFields(fieldPaths)));
}

/** With the dotted names of nested fields. */
function listFieldNames(fields: readonly Field[], prefix = ""): string[] {
  return fields.flatMap(({ name, type: { descriptor } }) =>
    descriptor.kind === "record" ? listFieldNames(descriptor.fields, `${prefix}${name}.`) : prefix + name,
  );
}

/** The fields that have only what `paths` lead to, so that no other column is decoded. */
function selectFields(paths: readonly (readonly Field[])[]): Field[] {
  return Array.from(
    Map.groupBy(paths, ([field]) => field!),
    ([field, fieldPaths]) => {
      if (fieldPaths.some(({ length }) => length === 1)) return field;
      const type = createRecordType(selectFields(fieldPaths.map((path) => path.slice(1))));
      return { name: field.name, type: type.optional() };
    },
  );
}
