// Resolves the files of one input as a table, for jobs, commands and `Dataset` alike: which columns come from directories,
// which fields a file may lack, and which files a filter excludes.
import { dirname } from "node:path";
import type { FileInspector, InputFormat, PartitionField, TableLayout } from "../../formats/format.ts";
import { parsePartitionValue } from "../../formats/table-layout.ts";
import type { InputFile } from "../../plan/split.ts";
import { getAllPartitionTexts, listPartitionNames, parsePartitionPath } from "../../storage/partition-paths.ts";
import { listOptionalFields } from "../../types/field-path.ts";
import { createColumnFinder } from "../../types/header.ts";
import type { Field } from "../../types/type.ts";
import { MapshardError } from "../../util/errors.ts";
import type { DirectoryColumn } from "./partition-discovery.ts";
import type { PartitionFilter } from "./partition-pruning.ts";

export interface TableRequest<File extends InputFile> {
  /** It must have `findAbsentFields`. */
  readonly format: InputFormat<unknown>;
  readonly files: readonly File[];
  readonly inspectFile: FileInspector;
  /** The partition columns to add to rows that have no declared type. */
  readonly undeclaredColumns?: readonly DirectoryColumn[];
  /** The columns of such rows, if they are known. */
  readonly storedNames?: readonly string[];
  /** Called only if the table has partition columns. */
  createFilter?(): Promise<PartitionFilter | undefined>;
}

export interface ResolvedTable<File> {
  /** Undefined if the files are read as they are stored. */
  readonly layout?: TableLayout;
  /** The files that pruning has left. */
  readonly files: readonly File[];
  readonly prunedFileCount?: number;
}

export async function resolveTable<File extends InputFile>(request: TableRequest<File>): Promise<ResolvedTable<File>> {
  const { format, undeclaredColumns = [], storedNames } = request;
  const descriptor = format.record?.descriptor;
  const fields = descriptor?.kind === "record" ? descriptor.fields : [];
  const partitionFields = bindPartitionFields(fields, request.files);
  const files = await pruneFiles(request, partitionFields);
  const optionalFields = await findOptionalFields(request, files, partitionFields);
  if (partitionFields.length + optionalFields.length + undeclaredColumns.length === 0) return { files };

  const keptFiles = new Set(files);
  const valuesByPath = new Map<string, unknown[]>();
  for (const [index, file] of undeclaredColumns.length > 0 ? request.files.entries() : [])
    if (keptFiles.has(file))
      valuesByPath.set(
        file.path,
        undeclaredColumns.map(({ values }) => values[index]),
      );
  const names = undeclaredColumns.map(({ name }) => name);
  const layout = {
    partitionFields: partitionFields.map(({ name, directoryName }) => ({ name, directoryName })),
    optionalFields,
    undeclaredColumns: names.length > 0 ? { names, valuesByPath, storedNames } : undefined,
  };
  return { layout, files, prunedFileCount: request.files.length - files.length };
}

/** Pairs each field with the directories of its name, which is matched as that of a column is. */
function bindPartitionFields(fields: readonly Field[], files: readonly InputFile[]): (Field & PartitionField)[] {
  const directoryNames = listPartitionNames(files.filter((file) => file.baseDirectory).map(getAllPartitionTexts));
  const findColumns = createColumnFinder(directoryNames);
  return fields.flatMap((field) => {
    const [index] = findColumns(field.name);
    return index === undefined ? [] : { ...field, directoryName: directoryNames[index]! };
  });
}

/**
 * A column that the files store takes precedence over its directory, and so cannot prune. Only one file is opened to find
 * out, and if possible not a pruned one.
 */
async function pruneFiles<File extends InputFile>(
  request: TableRequest<File>,
  partitionFields: readonly (Field & PartitionField)[],
): Promise<readonly File[]> {
  const { files, undeclaredColumns = [], storedNames } = request;
  const names = [...partitionFields, ...undeclaredColumns].map(({ name }) => name);
  const excludesRows = names.length > 0 ? await request.createFilter?.() : undefined;
  if (excludesRows === undefined) return files;

  const getValues = (file: File, index: number): [string, unknown][] => {
    const texts = parsePartitionPath(file.path);
    const declaredValues = partitionFields.flatMap((field) => parseKnownValue(field, texts.get(field.directoryName)));
    const undeclaredValues = undeclaredColumns
      .filter(({ name }) => texts.has(name))
      .map(({ name, values }): [string, unknown] => [name, values[index]]);
    return [...declaredValues, ...undeclaredValues];
  };
  const selectFiles = (knownNames: readonly string[]) => {
    const results = new Map<string, boolean>();
    const isExcluded = (file: File, index: number) => {
      const values = new Map(getValues(file, index).filter(([name]) => knownNames.includes(name)));
      return values.size > 0 && excludesRows(values);
    };
    return files.filter(
      (file, index) => !results.getOrInsertComputed(dirname(file.path), () => isExcluded(file, index)),
    );
  };

  const candidates = selectFiles(names);
  if (candidates.length === files.length) return files;
  // `storedNames` already shows which undeclared columns the files have.
  const unverifiedNames = storedNames ? partitionFields.map(({ name }) => name) : names;
  const knownNames = names.filter((name) => !unverifiedNames.includes(name) && !storedNames?.includes(name));
  const partitionedFiles = [...new Set([...candidates, ...files])].filter(
    (file) => getAllPartitionTexts(file).size > 0,
  );
  for (const file of unverifiedNames.length > 0 ? partitionedFiles : []) {
    const absentNames = await findAbsentFields(request, file, unverifiedNames, []);
    knownNames.push(...(absentNames ?? []));
    if (absentNames) break;
  }
  return knownNames.length === names.length ? candidates : selectFiles(knownNames);
}

/** Returns no entry for a directory that is missing or invalid, so that a task reads the file, and reports any error. */
function parseKnownValue(field: Field, text: string | null | undefined): [string, unknown][] {
  try {
    return text === undefined ? [] : [[field.name, parsePartitionValue(field, text)]];
  } catch (error) {
    if (error instanceof MapshardError) return [];
    throw error;
  }
}

/**
 * The optional fields that some file has. The reader rejects any other, since a field that no file has is probably
 * misspelled. Usually the first file has them all, and no other is opened.
 */
async function findOptionalFields<File extends InputFile>(
  request: TableRequest<File>,
  keptFiles: readonly File[],
  partitionFields: readonly PartitionField[],
): Promise<string[]> {
  if (request.files.length < 2) return [];
  const partitionNames = partitionFields.map(({ name }) => name);
  const names = listOptionalFields(request.format.record).filter((name) => !partitionNames.includes(name));
  // Only its task can read the header of a pipe.
  if (request.files.some(({ kind }) => kind === "pipe")) return names;
  let unseenNames = names;
  for (const file of new Set([...keptFiles, ...request.files])) {
    if (unseenNames.length === 0) break;
    const absentNames = await findAbsentFields(request, file, partitionNames, names);
    unseenNames = unseenNames.filter((name) => absentNames?.includes(name) ?? true);
  }
  return names.filter((name) => !unseenNames.includes(name));
}

/** Returns undefined for a file without rows, and for an invalid one: its task reports that, in input order. */
async function findAbsentFields(
  { format, inspectFile }: TableRequest<InputFile>,
  { path, kind, size }: InputFile,
  partitionNames: readonly string[],
  optionalNames: readonly string[],
): Promise<readonly string[] | undefined> {
  if (kind === "pipe" || size === 0) return undefined;
  try {
    return await inspectFile(path, (request) => format.findAbsentFields!(request, partitionNames, optionalNames));
  } catch (error) {
    if (error instanceof MapshardError && error.details.isStorageError) throw error;
    return undefined;
  }
}
