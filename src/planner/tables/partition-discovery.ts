// Partition discovery: the columns that `name=value` directories add to rows that have no declared type.
import { basename, dirname } from "node:path";
import type { InputFormat } from "../../formats/format.ts";
import { decodeColumnValues } from "../../partitioners/column-values.ts";
import type { FileSystemRegistry } from "../../storage/file-system-registry.ts";
import { readFileBytes } from "../../storage/file-utils.ts";
import { JOB_FILE } from "../../storage/output-layout.ts";
import {
  getPartitionTexts,
  isPartitionDirectory,
  listPartitionNames,
  type PartitionedFile,
  parsePartitionPath,
} from "../../storage/partition-paths.ts";
import { t } from "../../types/t.ts";
import type { Type } from "../../types/type.ts";
import { createJobError } from "../../util/errors.ts";

/** The start of a part file's name, which the files of one partition share. */
const PARTITION_STEM = /(part-r-\d+)[^/]*$/;

/** A column has the first of these types that holds all of its values. */
const VALUE_TYPES: readonly [type: Type<unknown>, isValue: (value: unknown) => boolean][] = [
  [t.date, isIsoDate],
  [t.text, (value) => typeof value === "string"],
  [t.long, Number.isSafeInteger],
  [t.double, (value) => typeof value === "number"],
  [t.boolean, (value) => typeof value === "boolean"],
];

/** A column of directory names, with one value for each file. A file that is not below such a directory has null. */
export interface DirectoryColumn {
  readonly name: string;
  readonly values: readonly unknown[];
}

/** The members of `_job.json` that describe its partitions. */
interface SavedPartitions {
  readonly partitioner: { readonly name: string };
  readonly partitions: readonly { readonly file: string; readonly value: string }[];
}

/**
 * Beside the cells of CSV, the values are strings. Otherwise they are those that `Dataset.write` was given. In another
 * program's output, a column is numbers or booleans only if each value prints as its directory name, so `007` stays text.
 */
export async function findDirectoryColumns(
  format: Pick<InputFormat<unknown>, "name">,
  files: readonly PartitionedFile[],
  fileSystems: FileSystemRegistry,
  getTexts = getPartitionTexts,
): Promise<DirectoryColumn[]> {
  const partitions = files.map((file) => getTexts(file));
  const columns = listPartitionNames(partitions).map((name) => ({
    name,
    values: partitions.map((texts) => texts.get(name) ?? null),
  }));
  if (columns.length === 0 || format.name === "csv()") return columns;
  const savedValues = await readSavedValues(files, fileSystems);
  return columns.map(({ name, values: texts }) => {
    const parse = inferTextParser(texts);
    const values = texts.map((text, index) => (text === null ? null : (savedValues[index]?.get(name) ?? parse(text))));
    return { name, values };
  });
}

/** For each of `files` that `Dataset.write` partitioned, the value of each column. */
async function readSavedValues(
  files: readonly PartitionedFile[],
  fileSystems: FileSystemRegistry,
): Promise<(Map<string, unknown> | undefined)[]> {
  const outputs = new Map<string, Map<string, string>>();
  const savedValues: (Map<string, unknown> | undefined)[] = [];
  for (const { path } of files) {
    const names = [basename(path)];
    let output = dirname(path);
    for (; isPartitionDirectory(basename(output)); output = dirname(output)) names.unshift(basename(output));
    if (!outputs.has(output)) outputs.set(output, await readPartitionValues(output, fileSystems));
    const relativePath = names.join("/");
    const encoded = outputs.get(output)!.get(relativePath.replace(PARTITION_STEM, "$1"));
    const values = encoded === undefined ? undefined : decodeColumnValues(encoded);
    savedValues.push(
      values &&
        new Map(
          parsePartitionPath(relativePath)
            .keys()
            .map((name, index) => [name, values[index]]),
        ),
    );
  }
  return savedValues;
}

/** The encoded values of each partition of `output`, by `PARTITION_STEM`. Empty unless `Dataset.write` partitioned it. */
async function readPartitionValues(output: string, fileSystems: FileSystemRegistry): Promise<Map<string, string>> {
  const path = `${output}/${JOB_FILE}`;
  if ((await (await fileSystems.get(path)).stat(path))?.kind !== "file") return new Map();
  const json = (await readFileBytes(fileSystems, path)).toString();
  try {
    const { partitioner, partitions }: SavedPartitions = JSON.parse(json);
    if (!partitioner.name.startsWith("partitionBy(")) return new Map();
    return new Map(partitions.map(({ file, value }) => [file.replace(PARTITION_STEM, "$1"), value]));
  } catch (error) {
    throw createJobError(`cannot read the types of the partition columns (${error})`, "Restore or remove the file.", {
      file: path,
    });
  }
}

function inferTextParser(texts: readonly (string | null)[]): (text: string) => unknown {
  const holdsForAll = (test: (text: string) => boolean) => texts.every((text) => text === null || test(text));
  if (holdsForAll((text) => String(Number(text)) === text && Math.abs(Number(text)) <= Number.MAX_SAFE_INTEGER))
    return Number;
  return holdsForAll((text) => text === "true" || text === "false") ? (text) => text === "true" : String;
}

/** The type of a column with these values, or undefined if they need the dynamic encoding. */
export function inferValuesType(values: readonly unknown[]): Type<unknown> | undefined {
  if (values.every((value) => value === null)) return t.text.optional();
  const holdsForAll = (test: (value: unknown) => boolean) => values.every((value) => value === null || test(value));
  const type = VALUE_TYPES.find(([, isValue]) => holdsForAll(isValue))?.[0];
  return values.includes(null) ? type?.optional() : type;
}

function isIsoDate(value: unknown): boolean {
  return (
    typeof value === "string" && /^\d{4}-\d\d-\d\d$/.test(value) && new Date(value).toJSON()?.startsWith(value) === true
  );
}
