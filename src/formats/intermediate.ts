// The binary files that one stage writes for the next. Each record is:
//
//   SYNC_MARKER (1 byte) | checksum of the rest (4) | is escaped (1) | encoded key and value
//
// In an escaped payload, SYNC_MARKER is written as ESCAPE 0 and ESCAPE as ESCAPE 1. Every SYNC_MARKER therefore starts a
// record, and a split needs no speculation. Neither byte occurs in UTF-8, so most payloads are decoded without a copy.
import { bind, createVariable, js } from "../codegen/code.ts";
import { compileCode } from "../codegen/compile.ts";
import { formatRow } from "../types/exact-json.ts";
import { t } from "../types/t.ts";
import type { Type } from "../types/type.ts";
import { ByteSink, ByteSource, PADDING_BYTES } from "../util/bytes.ts";
import { createJobError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import { KB } from "../util/numbers.ts";
import { mixBits } from "../util/random.ts";
import { broadcastByte, findFirstMatch, HIGH_BITS, matchBytesEqual } from "../util/swar.ts";
import type { InputFormat, OutputFormat, ReadRequest, RecordReader, RecordWriter } from "./format.ts";
import type { RecordSource } from "./record-source.ts";

const SYNC_MARKER = 0xf6;
const ESCAPE = 0xf7;
const SYNC_MARKERS = broadcastByte(SYNC_MARKER);
const HEADER_BYTES = 6;
const CHECKSUM_MULTIPLIER = -0x61c8864f;
const READ_AHEAD_BYTES = 4 * KB;

type PairFormatter = (pair: { readonly value: unknown }) => string;

/** With `hasRowIds`, each value is `[row, id]`, and an error shows only the row. */
export function createIntermediateFormat(
  key: Type<unknown>,
  value: Type<unknown>,
  hasRowIds = false,
): InputFormat<unknown> & OutputFormat {
  const record = t.record({ key, value });
  const formatPair: PairFormatter =
    key === t.none ? (pair) => formatRow(hasRowIds ? (pair.value as unknown[])[0] : pair.value) : formatValue;
  const source = createSource(record.codec.readValue);
  return {
    name: "from()",
    key,
    value,
    record,
    isBinary: true,
    isConcatenable: true,
    openReader: async (request) => new IntermediateReader(request, record.codec.readValue, formatPair, source),
    openWriter: ({ sink }) =>
      compileCode<RecordWriter>(
        `intermediate ${record.name}`,
        js`((sink) => ({
          write(key, value) {
            sink.reserve(${HEADER_BYTES});
            const start = sink.length += ${HEADER_BYTES};
            ${bind(key.codec.writeValue, "writeKey")}(sink, key);
            ${bind(value.codec.writeValue, "writeValue")}(sink, value);
            ${bind(finishRecord)}(sink, start, ${bind(new ByteSink(), "scratch")});
          },
        }))(${bind(sink, "sink")})`,
      ),
  };
}

/** The fused loop's scan. Its argument is the reader. */
function createSource(decode: (source: ByteSource) => unknown): RecordSource {
  return {
    canScan: () => true,
    generateCode({ argument: reader }) {
      const [chunk, limit, position, record] = ["chunk", "limit", "position", "record"].map(createVariable);
      return {
        prologue: js`const { chunk: ${chunk}, limit: ${limit} } = ${reader};
          let ${position} = ${chunk}.readOffset;`,
        position: position!,
        hasNext: js`${position} < ${limit}`,
        savePosition: js`${chunk}.readOffset = ${position};`,
        statements: js`const ${record} = ${bind(decode, "decode")}(${reader}.openRecord());
          ${position} = ${chunk}.readOffset;`,
        record: record!,
      };
    },
  };
}

/** Escapes the payload that was written from `start` on, if needed, and fills in the header before it. */
function finishRecord(sink: ByteSink, start: number, scratch: ByteSink): void {
  sink.view.setUint8(start - 1, 0);
  sink.view.setUint8(sink.length, SYNC_MARKER);
  if (scanToSyncMarker(sink.view, start - 1) < sink.length) {
    escapePayload(sink, start, scratch);
    sink.view.setUint8(start - 1, 1);
    sink.view.setUint8(sink.length, SYNC_MARKER);
    scanToSyncMarker(sink.view, start - 1);
  }
  sink.view.setUint8(start - HEADER_BYTES, SYNC_MARKER);
  sink.view.setInt32(start - HEADER_BYTES + 1, lastChecksum[0]!);
}

/** A result of `scanToSyncMarker`. Its high bits are clear, so none of its bytes is `SYNC_MARKER`. */
const lastChecksum = new Int32Array(1);

/**
 * Returns the offset of the first `SYNC_MARKER` at or after `start`, which must exist, and sets `lastChecksum` to that of
 * the bytes before it. A native `crc32` call would cost more than decoding the record.
 */
function scanToSyncMarker(view: DataView, start: number): number {
  let hash = 0;
  for (let offset = start; ; offset = (offset + 4) | 0) {
    const word = view.getInt32(offset, true);
    const flags = matchBytesEqual(word, SYNC_MARKERS);
    if (flags !== 0) {
      const byteCount = findFirstMatch(flags);
      const end = offset + byteCount;
      lastChecksum[0] = mixBits(mixBits(hash ^ (word & ~(-1 << (8 * byteCount)))) ^ (end - start)) & ~HIGH_BITS;
      return end;
    }
    const product = Math.imul(hash ^ word, CHECKSUM_MULTIPLIER);
    hash = product ^ (product >>> 15);
  }
}

function escapePayload(sink: ByteSink, start: number, scratch: ByteSink): void {
  scratch.length = 0;
  scratch.writeRange(sink, start, sink.length);
  sink.length = start;
  for (let offset = 0; offset < scratch.length; offset++) {
    const byte = scratch.view.getUint8(offset);
    if (byte === SYNC_MARKER || byte === ESCAPE) sink.writeByte(ESCAPE);
    sink.writeByte(byte === SYNC_MARKER || byte === ESCAPE ? byte - SYNC_MARKER : byte);
  }
}

export function createCorruptIntermediateError(path: string, position: number): Error {
  const reason = `The intermediate file ${path} is corrupt at byte ${position}.`;
  return createJobError(reason, "Check the disk, or set --tmp to another one.", { isStorageError: true });
}

/** Reads the records that start in `[request.start, request.end)`. */
class IntermediateReader implements RecordReader<unknown> {
  offset: number;
  private readonly request: ReadRequest;
  private readonly decode: (source: ByteSource) => unknown;
  private readonly formatPair: PairFormatter;
  private readonly source: RecordSource;
  readonly chunk: ByteSource;
  private readonly unescaped = new ByteSink();
  /** The file offset of `chunk.bytes[0]`. */
  private position: number;
  /** Records that start before this offset of `chunk` are completely loaded, and belong to the range. */
  limit = 0;

  constructor(
    request: ReadRequest,
    decode: (source: ByteSource) => unknown,
    formatPair: PairFormatter,
    source: RecordSource,
  ) {
    this.source = source;
    this.formatPair = formatPair;
    this.request = request;
    this.decode = decode;
    this.chunk = new ByteSource(request.buffer);
    this.position = this.offset = request.start;
  }

  async fill(): Promise<boolean> {
    const { chunk, request } = this;
    for (let readAheadBytes = READ_AHEAD_BYTES; ; readAheadBytes *= 4) {
      this.position += chunk.readOffset;
      const remainingBytes = request.end - this.position;
      if (remainingBytes <= 0) return false;
      if (readAheadBytes > chunk.bytes.length) chunk.setBuffer(Buffer.allocUnsafeSlow(readAheadBytes));
      const requestedBytes = Math.min(chunk.bytes.length - PADDING_BYTES, remainingBytes + readAheadBytes);
      let count = await request.file.read(chunk.bytes.subarray(0, requestedBytes), this.position);
      const isAtEof = count < requestedBytes;
      if (isAtEof && count < remainingBytes) throw this.createCorruptionError(this.position + count);
      if (isAtEof) chunk.bytes[count++] = SYNC_MARKER;
      if (this.position === 0 && chunk.bytes[0] !== SYNC_MARKER) throw this.createCorruptionError(0);
      chunk.invalidateStringCache();
      const loaded = chunk.bytes.subarray(0, count);
      chunk.readOffset = loaded.includes(SYNC_MARKER) ? loaded.indexOf(SYNC_MARKER) : count;
      this.limit = Math.min(loaded.lastIndexOf(SYNC_MARKER), remainingBytes);
      if (chunk.readOffset < this.limit || isAtEof) return chunk.readOffset < this.limit;
    }
  }

  next(): unknown {
    return this.chunk.readOffset < this.limit ? this.decode(this.openRecord()) : undefined;
  }

  getSource(): RecordSource {
    this.source.argument = this;
    return this.source;
  }

  /** Verifies the record at `chunk.readOffset`, and returns a source that is at its payload. */
  openRecord(): ByteSource {
    const { chunk } = this;
    this.offset = this.position + chunk.readOffset;
    if (!this.isIntact()) throw this.createCorruptionError(this.offset);
    chunk.readOffset += HEADER_BYTES;
    return chunk.view.getUint8(chunk.readOffset - 1) === 0 ? chunk : this.unescapePayload();
  }

  getRawRecord(): string {
    const { chunk } = this;
    const { readOffset } = chunk;
    chunk.readOffset = this.offset - this.position;
    const pair = this.isIntact() ? (this.next() as { value: unknown }) : undefined;
    chunk.readOffset = readOffset;
    return pair === undefined ? "" : this.formatPair(pair);
  }

  /** Verifies the checksum of the record at `readOffset`. A corrupt `SYNC_MARKER` fails the previous record's checksum. */
  private isIntact(): boolean {
    const { view, readOffset } = this.chunk;
    const checksum = view.getInt32(readOffset + 1);
    // Otherwise the next marker may be inside the checksum, and be the last that is loaded.
    if ((checksum & HIGH_BITS) !== 0) return false;
    const end = scanToSyncMarker(view, readOffset + HEADER_BYTES - 1);
    return end >= readOffset + HEADER_BYTES && lastChecksum[0] === checksum;
  }

  private createCorruptionError(position: number): Error {
    return createCorruptIntermediateError(this.request.path, position);
  }

  private unescapePayload(): ByteSource {
    const { chunk, unescaped } = this;
    unescaped.length = unescaped.readOffset = 0;
    unescaped.invalidateStringCache();
    while (chunk.view.getUint8(chunk.readOffset) !== SYNC_MARKER) {
      const byte = chunk.readByte();
      unescaped.writeByte(byte === ESCAPE ? SYNC_MARKER + chunk.readByte() : byte);
    }
    return unescaped;
  }
}
