// Reads the pages of a column chunk into reused buffers, and decodes the entries of a page that a scan selects.
import { crc32 } from "node:zlib";
import { Encodings } from "hyparquet/src/constants.js";
import { UnexpectedEofError } from "../../../io/buffered-reader.ts";
import type { ReadableFile } from "../../../storage/file-system.ts";
import { PADDING_BYTES } from "../../../util/bytes.ts";
import { createJobError } from "../../../util/errors.ts";
import { KB, MB } from "../../../util/numbers.ts";
import { type PhysicalValues, type TextAccess, TextValues } from "../plain-values.ts";
import { getBitWidth, HybridDecoder } from "../rle-hybrid.ts";
import { readValues } from "./encodings.ts";
import { type RowGroup, readFileRange } from "./footer.ts";
import { getDecompressor } from "./page-codecs.ts";
import type { LeafNode } from "./schema.ts";
import { ThriftReader, type ThriftStruct } from "./thrift.ts";

const MAX_PAGE_BYTES = 256 * MB;
const MAX_PAGE_VALUES = 2 ** 24;
const MAX_PAGE_HEADER_BYTES = 16 * MB;
/** Read together with a page, because the next page's header usually fits in it. */
const READ_AHEAD_BYTES = 4 * KB;
/** Consecutive pages differ a little in size. */
const BUFFER_GROWTH_FACTOR = 1.125;

// Field ids in parquet.thrift.
const HEADER = { uncompressedBytes: 2, compressedBytes: 3, checksum: 4, dataV1: 5, dictionary: 7, dataV2: 8 };
const VALUE_COUNT = 1;
const DATA_V1 = { encoding: 2, definitionEncoding: 3, repetitionEncoding: 4 };
const DATA_V2 = { encoding: 4, definitionBytes: 5, repetitionBytes: 6, isCompressed: 7 };

interface PageHeader {
  readonly isDictionary: boolean;
  readonly count: number;
  readonly uncompressedBytes: number;
  readonly compressedBytes: number;
  readonly checksum: number | undefined;
  readonly v1: ThriftStruct | undefined;
  readonly v2: ThriftStruct | undefined;
}

export const MAX_WINDOW_ROWS = 8192;
/** Unpacking consecutive indexes is this many times faster than unpacking single ones. */
const MAX_UNPACKED_RATIO = 8;
const unpackedIndexes = new Int32Array(MAX_WINDOW_ROWS + 1);

const BOOLEAN_DICTIONARY = [false, true];
const NO_BYTES = Buffer.alloc(0);
const NO_LEVELS: Uint8Array = new Uint8Array(0);

/** A data page, valid until the next `seek`. An entry is read as its index in `values`, and a null as `values.length`. */
export class Page {
  /** The number of entries, including nulls. */
  count = 0;
  /** The page's non-null values, or the dictionary if `usesDictionary`. */
  values: PhysicalValues = [];
  usesDictionary = false;
  hasNulls = false;
  /** Empty if all entries are known to have the column's maximum level. */
  definitions = NO_LEVELS;
  /** Empty if the column's maximum level is 0. */
  repetitions = NO_LEVELS;
  readonly dictionaryIndexes = new HybridDecoder();
  /** If `hasNulls`: for each entry, the number of non-null entries before it, or its bitwise complement for a null. */
  ordinals: Int32Array = new Int32Array(0);

  /** Fills `into`, from `start` to `end`, with at most `MAX_WINDOW_ROWS` consecutive entries from `position` on. */
  readRange(position: number, into: Int32Array, start: number, end: number): void {
    if (this.hasNulls) this.readRangeWithNulls(position, into, start, end);
    else this.readNonNull(position, into, start, end);
  }

  /** For at least the ascending `rows` from `start` to `end`, sets `into[row]` to the entry at `row + shift`. */
  readRows(rows: Int32Array, start: number, end: number, shift: number, into: Int32Array): void {
    const firstRow = rows[start]!;
    const endRow = rows[end - 1]! + 1;
    if (endRow - firstRow <= MAX_UNPACKED_RATIO * (end - start)) {
      this.readRange(firstRow + shift, into, firstRow, endRow);
      return;
    }
    const { hasNulls, ordinals, usesDictionary } = this;
    const nullIndex = this.values.length;
    for (let index = start; index < end; index++) {
      const row = rows[index]!;
      const ordinal = hasNulls ? ordinals[row + shift]! : row + shift;
      into[row] = ordinal < 0 && !usesDictionary ? nullIndex : ordinal;
    }
    if (usesDictionary) this.dictionaryIndexes.readPositions(into, rows, start, end, nullIndex);
  }

  private readNonNull(ordinal: number, into: Int32Array, start: number, end: number): void {
    if (this.usesDictionary) this.dictionaryIndexes.readRange(ordinal, into, start, end);
    else fillSequence(into, start, end, ordinal);
  }

  private readRangeWithNulls(position: number, into: Int32Array, start: number, end: number): void {
    const { ordinals } = this;
    const shift = position - start;
    const getCountBefore = (entry: number) => ordinals[entry]! ^ (ordinals[entry]! >> 31);
    const first = getCountBefore(position);
    const last = end - 1 + shift;
    // Slot 0 is that of null, so that the loop needs no branch.
    unpackedIndexes[0] = this.values.length;
    this.readNonNull(first, unpackedIndexes, 1, 1 + getCountBefore(last) + Number(ordinals[last]! >= 0) - first);
    for (let index = start; index < end; index++) {
      const ordinal = ordinals[index + shift]!;
      into[index] = unpackedIndexes[(ordinal - first + 1) & ~(ordinal >> 31)]!;
    }
  }
}

export function fillSequence(into: Int32Array, start: number, end: number, first: number): void {
  for (let index = start; index < end; index++) into[index] = first + index - start;
}

/** Touching new memory costs more than decoding it, so each page overwrites the previous one. */
class PageBuffer {
  private memory = NO_BYTES;

  /** The result is followed by `PADDING_BYTES`. */
  readonly allocate = (length: number): Buffer => {
    if (this.memory.length < length + PADDING_BYTES)
      this.memory = Buffer.allocUnsafeSlow(Math.ceil(length * BUFFER_GROWTH_FACTOR) + PADDING_BYTES);
    return this.memory.subarray(0, length);
  };

  copy(bytes: Buffer): Buffer {
    const copy = this.allocate(bytes.length);
    copy.set(bytes);
    return copy;
  }
}

/** How a column's byte arrays are returned. */
export type ByteArrayMode = "bytes" | "strings" | "slices";

/** Reads the chunks of one leaf, and the pages of each in order. */
export class PageReader {
  /** The number of entries in the pages read or skipped so far, of `count` in the chunk. */
  consumedCount = 0;
  count = 0;
  private position = 0;
  private end = 0;
  private codec = "";
  private readAhead: Buffer = NO_BYTES;
  private dictionary: PhysicalValues = [];
  private readonly page = new Page();
  private readonly fileBuffer = new PageBuffer();
  private readonly dictionaryBuffer = new PageBuffer();
  private readonly dataBuffer = new PageBuffer();
  private readonly leaf: LeafNode;
  private readonly byteArrayMode: ByteArrayMode;

  constructor(leaf: LeafNode, byteArrayMode: ByteArrayMode) {
    this.leaf = leaf;
    this.byteArrayMode = byteArrayMode;
  }

  /** Moves to the start of the chunk in `group`. */
  open(group: RowGroup): this {
    const { offset, byteLength, valueCount, codec } = group.readChunk(this.leaf);
    this.position = offset;
    this.end = offset + byteLength;
    this.count = valueCount;
    this.codec = codec;
    this.consumedCount = 0;
    this.readAhead = NO_BYTES;
    this.dictionary = [];
    return this;
  }

  /** Skips to the page that contains the entry at `index`, and decompresses it. */
  async seek(file: ReadableFile, index: number): Promise<Page> {
    for (;;) {
      const header = await this.readHeader(file);
      const { isDictionary, count, compressedBytes, uncompressedBytes } = header;
      const maxCount = isDictionary ? MAX_PAGE_VALUES : Math.min(this.count - this.consumedCount, MAX_PAGE_VALUES);
      const isValidSize = (size: number) => size >= 0 && size <= MAX_PAGE_BYTES;
      if (!(count >= 0 && count <= maxCount && isValidSize(compressedBytes) && isValidSize(uncompressedBytes)))
        throw new Error(
          `the page at byte ${this.position} has an invalid size: ${count} values in ${uncompressedBytes} bytes`,
        );
      if (!isDictionary) this.consumedCount += count;
      if (isDictionary) {
        const bytes = this.decompress(await this.readBody(file, header), uncompressedBytes, this.dictionaryBuffer);
        this.dictionary = this.decode(bytes, "PLAIN", count, "random");
        if (this.dictionary instanceof TextValues) this.dictionary.assignIds();
      } else if (this.consumedCount <= index) this.skip(compressedBytes);
      else return this.decodeDataPage(header, await this.readBody(file, header));
    }
  }

  /** Returns the total uncompressed size of the dictionary page, if any, and the first data page. Reads only their headers. */
  async measureFirstPage(file: ReadableFile): Promise<{ byteLength: number; valueCount: number }> {
    const sizes = { byteLength: 0, valueCount: 0 };
    for (let isDictionary = true; isDictionary && this.position < this.end;) {
      const header = await this.readHeader(file);
      this.skip(Math.max(header.compressedBytes, 0));
      sizes.byteLength += header.uncompressedBytes;
      sizes.valueCount += header.count;
      isDictionary = header.isDictionary;
    }
    return sizes;
  }

  private decodeDataPage({ v1, v2, count, uncompressedBytes }: PageHeader, body: Buffer): Page {
    const { page, leaf } = this;
    // Version 1 compresses the levels with the values, and version 2 only the values.
    const content = v2 ? body : this.decompress(body, uncompressedBytes, this.dataBuffer);
    const [repetitions, afterRepetitions] = splitLevels(
      content,
      leaf.repetition,
      v1?.[DATA_V1.repetitionEncoding],
      v2?.[DATA_V2.repetitionBytes],
    );
    const [definitions, rest] = splitLevels(
      afterRepetitions,
      leaf.definition,
      v1?.[DATA_V1.definitionEncoding],
      v2?.[DATA_V2.definitionBytes],
    );
    page.count = count;
    page.repetitions = this.loadLevels(repetitions, leaf.repetition) ? this.decodeLevels() : NO_LEVELS;
    const mayHaveNulls = this.loadLevels(definitions, leaf.definition)?.isConstant(leaf.definition) === false;
    page.definitions = mayHaveNulls ? this.decodeLevels() : NO_LEVELS;
    const nonNullCount = mayHaveNulls ? numberEntries(page.ordinals, count, leaf.definition) : count;
    page.hasNulls = nonNullCount < count;

    let bytes = rest;
    if (v2?.[DATA_V2.isCompressed] === false) bytes = this.dataBuffer.copy(rest);
    else if (v2) bytes = this.decompress(rest, uncompressedBytes - (body.length - rest.length), this.dataBuffer);
    const encoding = getEncodingName(v2 ? v2[DATA_V2.encoding] : v1![DATA_V1.encoding]);
    this.loadValues(bytes, encoding, nonNullCount);
    return page;
  }

  private loadValues(bytes: Buffer, encoding: string, count: number): void {
    const { page, dictionary } = this;
    page.usesDictionary = true;
    if (encoding.endsWith("_DICTIONARY")) {
      page.values = dictionary;
      page.dictionaryIndexes.load(bytes.subarray(1), count, bytes[0] ?? 0, dictionary.length - 1);
    } else if (this.leaf.element.type === "BOOLEAN" && (encoding === "RLE" || encoding === "PLAIN")) {
      page.values = BOOLEAN_DICTIONARY;
      if (encoding === "RLE") page.dictionaryIndexes.load(bytes.subarray(4), count, 1, 1);
      else page.dictionaryIndexes.loadBits(bytes, count);
    } else {
      page.usesDictionary = false;
      page.values = this.decode(bytes, encoding, count, "sequential");
    }
  }

  /** Borrows the decoder of the dictionary indexes, which come after the levels. Undefined if the column has no levels. */
  private loadLevels(bytes: Buffer, maxLevel: number): HybridDecoder | undefined {
    const { dictionaryIndexes, count } = this.page;
    return maxLevel === 0 ? undefined : dictionaryIndexes.load(bytes, count, getBitWidth(maxLevel), maxLevel);
  }

  /** Returns the loaded levels, and also leaves them in `Page.ordinals`. */
  private decodeLevels(): Uint8Array {
    const { page } = this;
    if (page.ordinals.length < page.count) page.ordinals = new Int32Array(page.count);
    page.dictionaryIndexes.readRange(0, page.ordinals, 0, page.count);
    return new Uint8Array(page.ordinals.subarray(0, page.count));
  }

  private decode(bytes: Buffer, encoding: string, count: number, access: TextAccess): PhysicalValues {
    const textAccess = { bytes: undefined, strings: access, slices: "slices" as const }[this.byteArrayMode];
    return readValues(bytes, encoding, count, this.leaf.element, textAccess);
  }

  private decompress(bytes: Buffer, length: number, into: PageBuffer): Buffer {
    const page = length === 0 ? NO_BYTES : getDecompressor(this.codec)(bytes, length);
    if (page.length !== length) throw new Error(`a page has ${page.length} bytes, but its header declares ${length}`);
    return into.copy(page);
  }

  /** A header has no length field, so it is parsed from ever longer prefixes. */
  private async readHeader(file: ReadableFile): Promise<PageHeader> {
    for (let length = 1; ; length = 8 * this.readAhead.length) {
      if (this.readAhead.length < length) await this.fillReadAhead(file, length);
      const reader = new ThriftReader(this.readAhead);
      try {
        const header = parseHeader(reader.readStruct());
        this.skip(reader.offset);
        return header;
      } catch (error) {
        if (this.readAhead.length >= Math.min(this.end - this.position, MAX_PAGE_HEADER_BYTES)) throw error;
      }
    }
  }

  private async readBody(file: ReadableFile, { compressedBytes: length, checksum }: PageHeader): Promise<Buffer> {
    if (this.readAhead.length < length) await this.fillReadAhead(file, length);
    const body = this.readAhead.subarray(0, length);
    if (body.length < length) throw new UnexpectedEofError();
    if (checksum !== undefined && checksum >>> 0 !== crc32(body))
      throw new Error(`the page at byte ${this.position} fails its checksum`);
    this.skip(length);
    return body;
  }

  private async fillReadAhead(file: ReadableFile, minLength: number): Promise<void> {
    const length = Math.min(minLength + READ_AHEAD_BYTES, this.end - this.position);
    this.readAhead = await readFileRange(file, this.position, length, this.fileBuffer.allocate);
  }

  private skip(length: number): void {
    this.position += length;
    this.readAhead = this.readAhead.subarray(length);
  }
}

function parseHeader(struct: ThriftStruct): PageHeader {
  const [dictionary, v1, v2] = [HEADER.dictionary, HEADER.dataV1, HEADER.dataV2].map(
    (id) => struct[id] as ThriftStruct | undefined,
  );
  return {
    isDictionary: dictionary !== undefined,
    count: (dictionary ?? v1 ?? v2)?.[VALUE_COUNT] as number,
    uncompressedBytes: struct[HEADER.uncompressedBytes] as number,
    compressedBytes: struct[HEADER.compressedBytes] as number,
    checksum: struct[HEADER.checksum] as number | undefined,
    v1,
    v2,
  };
}

function getEncodingName(id: unknown): string {
  return Encodings[id as number] ?? `unknown (${id})`;
}

/** Returns the levels and the bytes after them. A version 1 page has their `encoding`, and version 2 their `byteLength`. */
function splitLevels(bytes: Buffer, maxLevel: number, encoding: unknown, byteLength: unknown): [Buffer, Buffer] {
  let start = 0;
  let end = (byteLength ?? 0) as number;
  if (maxLevel > 0 && byteLength === undefined) {
    if (getEncodingName(encoding) !== "RLE")
      throw createJobError(
        `Parquet's ${getEncodingName(encoding)} encoding of levels is not supported`,
        "Write the file with a current writer.",
      );
    start = 4;
    end = start + bytes.readUInt32LE();
  }
  return [bytes.subarray(start, end), bytes.subarray(end)];
}

/** Replaces the first `count` definition levels by `Page.ordinals`. Returns the number of non-null entries. */
function numberEntries(levels: Int32Array, count: number, maxLevel: number): number {
  let nonNullCount = 0;
  for (let index = 0; index < count; index++) {
    const nullMask = (levels[index]! - maxLevel) >> 31;
    levels[index] = nonNullCount ^ nullMask;
    nonNullCount += 1 + nullMask;
  }
  return nonNullCount;
}
