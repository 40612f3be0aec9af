// Reads the `name=value` directories of a Hive-partitioned table from a file's path.
import { unescape as decodePercentEscapes } from "node:querystring";
import type { FileStatus } from "./file-system.ts";

/** The directory of null values in Hive, Spark and DuckDB. */
export const HIVE_NULL_NAME = "__HIVE_DEFAULT_PARTITION__";

const SEPARATOR = process.platform === "win32" ? /[\\/]/ : /\//;
const PARTITION_DIRECTORY = /^([^=]+)=(.*)$/s;

/** The value of each partition column, outermost first. */
export type PartitionTexts = ReadonlyMap<string, string | null>;

export type PartitionedFile = Pick<FileStatus, "path" | "baseDirectory">;

export function isPartitionDirectory(name: string): boolean {
  return PARTITION_DIRECTORY.test(name);
}

/** The directories of `file` below its input path. Each is a column of the table. */
export function getPartitionTexts({ path, baseDirectory = path }: PartitionedFile): PartitionTexts {
  return parsePartitionPath(path.startsWith(baseDirectory) ? path.slice(baseDirectory.length) : "");
}

/**
 * Also the directories that the input path itself ends in, which give only the columns that the user names. The input
 * may be one partition, or the files into which a shell has expanded a glob.
 */
export function getAllPartitionTexts({ path, baseDirectory = path }: PartitionedFile): PartitionTexts {
  const names = path.split(SEPARATOR);
  let start = Math.min(baseDirectory.split(SEPARATOR).length, names.length - 1);
  while (start > 0 && isPartitionDirectory(names[start - 1]!)) start--;
  return parsePartitionPath(names.slice(start).join("/"));
}

/** Every `name=value` directory of `path`. Of two with one name, the inner one gives the value. */
export function parsePartitionPath(path: string): PartitionTexts {
  const texts = new Map<string, string | null>();
  for (const directoryName of path.split(SEPARATOR).slice(0, -1)) {
    const [, name, text] = PARTITION_DIRECTORY.exec(directoryName) ?? [];
    // DuckDB 1.4 and earlier write a null as NULL.
    const isNull = text === HIVE_NULL_NAME || text === "NULL";
    if (name !== undefined) texts.set(decodePercentEscapes(name), isNull ? null : decodePercentEscapes(text!));
  }
  return texts;
}

/** The distinct column names in `partitions`, in order of first appearance. */
export function listPartitionNames(partitions: readonly PartitionTexts[]): string[] {
  return [...new Set(partitions.flatMap((texts) => [...texts.keys()]))];
}
