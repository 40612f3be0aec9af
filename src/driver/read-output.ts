// Reads records on the calling thread, with no job: `readOutput`, and the binary formats of `mapshard cat`.

import type { InputFormat, ReadRequest, RecordReader, TableLayout } from "../formats/format.ts";
import { readsUnitlessTimestamp } from "../formats/output-timestamps.ts";
import { openDecodedFile } from "../io/decoded-file.ts";
import { createFileInspector, mayNeedLayout, readFirstHeader } from "../scheduler/input-tables.ts";
import type { FileStatus, ReadableFile } from "../storage/file-system.ts";
import { FileSystemRegistry } from "../storage/file-system-registry.ts";
import { findJobOutputs, isInJobOutput } from "../storage/job-outputs.ts";
import { sortByPartNumber } from "../storage/output-layout.ts";
import { addRawRecord } from "../tasks/bad-records.ts";
import { getRecordLocation } from "../tasks/split-mapper.ts";
import { createUsageError, MapshardError, toFailure } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import { KB } from "../util/numbers.ts";
import { getLineNumber } from "./error-location.ts";
import { listInputs } from "./input-listing.ts";
import { rethrowWithOptionNames } from "./option-names.ts";
import { type Path, toPathString } from "./options.ts";

const READ_BUFFER_BYTES = 256 * KB;
const MAX_BATCH_RECORDS = 4096;

/**
 * Yields the records of a job's output, in the order of its part files.
 *
 * @param output An output directory, or any other file, directory or glob. To read a side output, pass its own
 *   directory, such as `out/_rejects`.
 * @param format The format of the files, such as `text()` or `csv(Record)`.
 */
export async function* readOutput<Record>(output: Path, format: InputFormat<Record>): AsyncGenerator<Record, void> {
  if (typeof format?.openReader !== "function")
    throw createUsageError(`readOutput needs a format such as text() or csv(Record), not ${formatValue(format)}.`);
  try {
    const fileSystems = new FileSystemRegistry();
    const files = await listFilesInPartOrder([toPathString(output)], fileSystems);
    const jobOutputs = await findJobOutputs(readsUnitlessTimestamp(format) ? files : [], fileSystems);
    const layout = mayNeedLayout(format, files) ? await resolveLayout(format, files, fileSystems) : undefined;
    for (const { path } of files) {
      const context = { isJobOutput: isInJobOutput(path, jobOutputs), layout };
      for await (const records of readRecords(path, format, fileSystems, context))
        for (const record of records) yield record;
    }
  } catch (error) {
    rethrowWithOptionNames(error);
  }
}

async function resolveLayout(
  format: InputFormat<unknown>,
  files: readonly FileStatus[],
  fileSystems: FileSystemRegistry,
): Promise<TableLayout | undefined> {
  const { resolveTable } = await import("../planner/tables/table-resolution.ts");
  const inspectFile = createFileInspector((path) => openInputFile(path, format, fileSystems));
  return (await resolveTable({ format, files, inspectFile })).layout;
}

async function openInputFile(
  path: string,
  { isBinary }: InputFormat<unknown>,
  fileSystems: FileSystemRegistry,
): Promise<ReadableFile> {
  const storedFile = await fileSystems.open(path);
  return isBinary ? storedFile : openDecodedFile(storedFile, path);
}

/** Expands each of `paths` in turn, and sorts its files by part number. */
export async function listFilesInPartOrder(
  paths: readonly string[],
  fileSystems: FileSystemRegistry,
): Promise<FileStatus[]> {
  const listings = await Promise.all(paths.map((path) => listInputs([path], fileSystems)));
  return listings.flatMap(({ files }) => sortByPartNumber(files, ({ path }) => path));
}

/** Yields all records of the file `path` in batches. The records before an error are yielded before it is thrown. */
export async function* readRecords<Record>(
  path: string,
  format: InputFormat<Record>,
  fileSystems: FileSystemRegistry,
  context: Pick<ReadRequest, "isJobOutput" | "layout"> = {},
): AsyncIterable<Record[]> {
  const openFile = () => openInputFile(path, format, fileSystems);
  const file = await openFile();
  const batch: Record[] = [];
  let reader: RecordReader<Record> | undefined;
  try {
    const header = await readFirstHeader(format, [{ path }], createFileInspector(openFile));
    const buffer = Buffer.allocUnsafe(READ_BUFFER_BYTES);
    reader = await format.openReader({ path, file, start: 0, end: file.size, header, buffer, ...context });
    while (await reader.fill()) {
      for (let record = reader.next(); record !== undefined; record = reader.next())
        if (batch.push(record) === MAX_BATCH_RECORDS) yield batch.splice(0);
      yield batch.splice(0);
    }
  } catch (error) {
    const location = reader && !(error instanceof MapshardError) ? getRecordLocation(reader) : {};
    const details = await addRawRecord(toFailure(error, { file: path, trace: "", ...location }), reader);
    const locatedError = await locateFileError(error, path, file, details);
    yield batch;
    throw locatedError;
  } finally {
    await file.close();
  }
}

/** Adds `path`, and the line number of any offset, to an error from reading `file` on the calling thread. */
export async function locateFileError(
  error: unknown,
  path: string,
  file: ReadableFile,
  details = toFailure(error, { file: path }),
): Promise<MapshardError> {
  const { offset, unit } = details;
  const line = offset === undefined || unit ? undefined : await getLineNumber(file, offset);
  return new MapshardError({ line, ...details, trace: undefined }, { cause: error });
}
