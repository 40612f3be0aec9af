import type { InputFormat } from "../formats/format.ts";
import { openSequenceFileReader } from "../formats/sequence-file/reader.ts";
import type { Pair } from "../formats/text.ts";
import type { ByteChunks } from "../io/buffered-reader.ts";
import { decodeChunks } from "../io/decoded-file.ts";
import { detectBinaryFormat, SIGNATURE_BYTES } from "../io/file-signatures.ts";
import { findDirectoryColumns } from "../planner/tables/partition-discovery.ts";
import type { FileStatus } from "../storage/file-system.ts";
import type { FileSystemRegistry } from "../storage/file-system-registry.ts";
import { readChunks } from "../storage/file-utils.ts";
import { readPipe } from "../storage/local/pipe.ts";
import { getAllPartitionTexts } from "../storage/partition-paths.ts";
import { stringifyExactJson } from "../types/exact-json.ts";
import { formatHex } from "../types/strings.ts";
import { readRecords } from "./read-output.ts";

const PARQUET: InputFormat<string> = {
  name: "Parquet",
  isBinary: true,
  openReader: async (request) => (await import("../formats/parquet/read/reader.ts")).openParquetJsonReader(request),
};
const SEQUENCE_FILE: InputFormat<Pair<unknown, unknown>> = {
  name: "SequenceFile",
  isBinary: true,
  openReader: (request) => openSequenceFileReader(request, {}, "writeUTF"),
};

/** Any file that mapshard can read, as UTF-8: Parquet as JSON Lines, and a SequenceFile as key, tab and value. */
export async function* readAsText(
  { path, kind }: FileStatus,
  fileSystems: FileSystemRegistry,
  encoding?: string,
  getPartitionMembers?: () => Promise<ReadonlyMap<string, string>>,
): ByteChunks {
  if (kind === "pipe") return yield* decodeChunks(readPipe(path, new AbortController().signal), path, encoding);
  const file = await fileSystems.open(path);
  try {
    const head = Buffer.alloc(SIGNATURE_BYTES);
    await file.read(head, 0);
    const format = detectBinaryFormat(head);
    if (format === "parquet") {
      const members = (await getPartitionMembers?.()) ?? new Map<string, string>();
      const { findAbsentColumns } = await import("../formats/parquet/read/type-inference.ts");
      // The reader reports a corrupt footer.
      const names = members.size > 0 ? await findAbsentColumns(file, [...members.keys()]).catch(() => []) : [];
      const suffix = `${names.map((name) => `,${JSON.stringify(name)}:${members.get(name)}`).join("")}}`;
      yield* readAsLines(readRecords(path, PARQUET, fileSystems), (json) => json.slice(0, -1) + suffix);
    } else if (format === "sequenceFile") yield* readAsLines(readRecords(path, SEQUENCE_FILE, fileSystems), formatPair);
    else yield* decodeChunks(readChunks(file), path, encoding);
  } finally {
    await file.close();
  }
}

/** For each of `files`, the JSON of the value of each of its `name=value` directories. */
export async function findPartitionMembers(
  files: readonly FileStatus[],
  fileSystems: FileSystemRegistry,
): Promise<ReadonlyMap<string, string>[]> {
  const columns = await findDirectoryColumns(PARQUET, files, fileSystems, getAllPartitionTexts);
  return files.map((_, index) => new Map(columns.map(({ name, values }) => [name, stringifyExactJson(values[index])])));
}

async function* readAsLines<Record>(
  batches: AsyncIterable<readonly Record[]>,
  formatRecord: (record: Record) => string,
): ByteChunks {
  for await (const records of batches) yield Buffer.from(records.map((record) => `${formatRecord(record)}\n`).join(""));
}

function formatPair({ key, value }: Pair<unknown, unknown>): string {
  const fields = [key, value].filter((field) => field !== null);
  return fields.map((field) => (field instanceof Uint8Array ? formatHex(field) : String(field))).join("\t");
}
