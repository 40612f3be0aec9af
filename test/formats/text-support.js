import { ByteSink } from "../../src/util/bytes.ts";
import { BadRecordError } from "../../src/util/errors.ts";

/** A file in memory, which counts the bytes that are read and records the largest read. */
export function createMeteredFile(content) {
  const bytes = Buffer.from(content);
  return {
    size: bytes.length,
    bytesRead: 0,
    maxReadBytes: 0,
    async read(target, position) {
      const count = bytes.subarray(position).copy(target);
      this.bytesRead += count;
      this.maxReadBytes = Math.max(this.maxReadBytes, count);
      return count;
    },
  };
}

/**
 * Reads `content` in ranges of `splitSize` bytes, as the scheduler does: speculatively, and again from `resumeOffset` if the
 * boundary was wrong. The text of each bad record is appended to `badRecords`; without that array, a bad record throws.
 * The counts of skipped rows are added to `skippedRows`. With `isStream`, the file's size is unknown.
 */
export async function readRecords(format, content, options = {}) {
  const { splitSize = Infinity, bufferSize = 4096, badRecords, skippedRows = {}, isStream } = options;
  const file = createMeteredFile(content);
  const { size } = file;
  if (isStream) file.size = Infinity;
  // Syntax characters expose a scanner that reads past the loaded bytes.
  const buffer = Buffer.alloc(bufferSize, '",\n');
  const records = [];
  let resumeOffset;
  for (let start = 0; start === 0 || start < size; start += splitSize) {
    const request = { path: "input", file, buffer, start, end: Math.min(start + splitSize, size) };
    let reader = await format.openReader(request);
    if (start > 0 && reader.startOffset !== resumeOffset)
      reader = await format.openReader({ ...request, resumeOffset });
    await drainReader(reader, records, (error) => {
      if (!badRecords) throw new Error(`${error.message} | ${error.hint}`);
      badRecords.push(reader.getRawRecord());
    });
    for (const [kind, count] of reader.skippedRows ?? []) skippedRows[kind] = (skippedRows[kind] ?? 0) + count;
    resumeOffset = reader.startOffset === undefined ? undefined : reader.offset;
  }
  return records;
}

/** Reads the one range of `request`. `errors` has the message of each bad record. */
export async function readRange(format, request) {
  const reader = await format.openReader({
    path: "input",
    buffer: request.buffer ?? Buffer.alloc(2 ** 17),
    ...request,
  });
  const [records, errors] = [[], []];
  await drainReader(reader, records, (error) => errors.push(error.message));
  return { records, errors, startOffset: reader.startOffset, endOffset: reader.offset };
}

async function drainReader(reader, records, onBadRecord) {
  while (await reader.fill()) {
    for (;;) {
      try {
        const record = reader.next();
        if (record === undefined) break;
        records.push(record);
      } catch (error) {
        if (!(error instanceof BadRecordError)) throw error;
        onBadRecord(error);
      }
    }
  }
}

/** Returns the file that `format` writes for `values`. */
export function writeRecords(format, values) {
  const sink = new ByteSink();
  const writer = format.openWriter({ sink, value: format.value, startsFile: true });
  for (const value of values) writer.write(null, value);
  return sink.getWrittenBytes().toString();
}
