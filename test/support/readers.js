/** Reads one range of `content` with a format's own reader. `records` holds an `[offset, record]` for each. */
export async function readRange(format, content, range, bufferSize = 128) {
  const file = { read: async (into, position) => content.subarray(position).copy(into), close: async () => {} };
  const reader = await format.openReader({ path: "input", file, buffer: Buffer.alloc(bufferSize), ...range });
  const records = [];
  while (await reader.fill()) {
    for (let record = reader.next(); record !== undefined; record = reader.next())
      records.push([reader.offset, record]);
  }
  return { records, startOffset: reader.startOffset, endOffset: reader.offset };
}

export const BAD_RECORD = Symbol("bad record");

/** Returns the result of `read`, or `BAD_RECORD` if it throws. */
export function catchBadRecord(read) {
  try {
    return read();
  } catch {
    return BAD_RECORD;
  }
}

/** Reads all of `text`, with `BAD_RECORD` for each record that the reader rejects. */
export async function readRecordsLeniently(format, text, readSchema = {}) {
  const content = Buffer.from(text);
  const file = { size: content.length, read: async (into, position) => content.subarray(position).copy(into) };
  const range = { path: "input", file, start: 0, end: content.length, buffer: Buffer.alloc(1024) };
  const reader = await format.openReader({ ...range, ...readSchema });
  const readNext = () => catchBadRecord(() => reader.next());
  const records = [];
  while (await reader.fill())
    for (let record = readNext(); record !== undefined; record = readNext()) records.push(record);
  return records;
}
