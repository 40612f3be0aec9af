// Resolves an input of `defineJob` or `defineJoin` as a table.
import type { FileInspector } from "../../formats/format.ts";
import type { JobInput } from "../../plan/job-spec.ts";
import type { InputFile } from "../../plan/split.ts";
import type { FileSystemRegistry } from "../../storage/file-system-registry.ts";
import { analyzeParameter } from "../analysis/escape-analysis.ts";
import { type DirectoryColumn, findDirectoryColumns } from "./partition-discovery.ts";
import { createMapFilter } from "./partition-pruning.ts";
import { type ResolvedTable, resolveTable } from "./table-resolution.ts";

export async function resolveJobTable(
  input: JobInput,
  files: readonly InputFile[],
  params: object,
  fileSystems: FileSystemRegistry,
  inspectFile: FileInspector,
): Promise<ResolvedTable<InputFile>> {
  const { format, getJoinKey } = input;
  return resolveTable({
    format,
    files,
    inspectFile,
    undeclaredColumns: format.record ? [] : await findUntypedColumns(input, files, fileSystems),
    createFilter: async () => (getJoinKey ? undefined : createMapFilter(input, params)),
  });
}

/** A JSON value gains only the columns that `map` names, so that a job which copies its records does not change them. */
async function findUntypedColumns(
  { format, map }: JobInput,
  files: readonly InputFile[],
  fileSystems: FileSystemRegistry,
): Promise<DirectoryColumn[]> {
  const columns = await findDirectoryColumns(format, files, fileSystems);
  if (format.name !== "jsonl()") return columns;
  const { reads } = await analyzeParameter(map.each, 0);
  // A task receives the values by structured cloning, which has no Temporal types.
  const toJsonValue = (value: unknown) => (typeof value === "object" ? JSON.parse(JSON.stringify(value)) : value);
  return columns.flatMap(({ name, values }) => (reads.has(name) ? { name, values: values.map(toJsonValue) } : []));
}
