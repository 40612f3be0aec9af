// Adapts the format of a scan to what `resolveFileSource` found out about its files.
import type { InputFormat } from "../../formats/format.ts";
import { JsonArrayReader } from "../../formats/jsonl/json-array.ts";
import { openTableReader } from "../../formats/table-layout.ts";
import { createRecordType } from "../../types/t.ts";
import type { ScanLayout } from "./scan-layout.ts";

export function createScanFormat(sourceFormat: InputFormat<unknown>, layout: ScanLayout = {}): InputFormat<unknown> {
  const { fields, columnNames, jsonArrayPaths, table } = layout;
  const base = fields ? sourceFormat.withType!(createRecordType(fields)) : sourceFormat;
  const format: InputFormat<unknown> = {
    ...base,
    ...(jsonArrayPaths && { readsEntireFile: (path) => jsonArrayPaths.has(path) }),
    openReader: async (request) =>
      jsonArrayPaths?.has(request.path) ? new JsonArrayReader(request) : base.openReader({ ...request, columnNames }),
  };
  return table ? { ...format, openReader: (request) => openTableReader(format, request, table) } : format;
}
