// The formats that file names imply.
import { basename, extname } from "node:path";
import { findCodecByPath } from "../io/compression/codecs.ts";

/** `json` is either one array or JSON Lines. */
export type FileType = "csv" | "tsv" | "jsonl" | "json" | "parquet" | "lines";

const TYPES_BY_EXTENSION: ReadonlyMap<string, FileType> = new Map([
  [".csv", "csv"],
  [".tsv", "tsv"],
  [".tab", "tsv"],
  [".jsonl", "jsonl"],
  [".ndjson", "jsonl"],
  [".json", "json"],
  [".parquet", "parquet"],
  [".parq", "parquet"],
  [".pq", "parquet"],
  [".txt", "lines"],
  [".log", "lines"],
]);

export const KNOWN_EXTENSIONS = ".csv, .tsv, .jsonl, .ndjson, .json, .parquet, .txt or .log";

/** Ignores letter case, the suffix of a compression codec, and the number of a rotated log, as in `app.log.2.gz`. */
export function getFileType(path: string): FileType | undefined {
  const name = findCodecByPath(path) ? basename(path, extname(path)) : basename(path);
  return TYPES_BY_EXTENSION.get(extname(name.toLowerCase().replace(/(?<=\.log)[.-][\d-]+$/, "")));
}

const TABLE_FAMILIES = {
  csv: "CSV",
  tsv: "CSV",
  jsonl: "JSON",
  json: "JSON",
  parquet: "Parquet",
  lines: undefined,
} as const;

/** Undefined for plain text. Within a family, a reader can detect the differences. */
export function getTableFamily(path: string): (typeof TABLE_FAMILIES)[FileType] {
  return TABLE_FAMILIES[getFileType(path) ?? "lines"];
}
