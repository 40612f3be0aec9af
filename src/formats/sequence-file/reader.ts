import { BufferedReader, UnexpectedEofError } from "../../io/buffered-reader.ts";
import { type CodecImplementation, toCorruptionError } from "../../io/compression/codecs.ts";
import { readChunks } from "../../storage/file-utils.ts";
import type { Type } from "../../types/type.ts";
import { BadRecordError, createJobError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import { formatSize, KB, MB } from "../../util/numbers.ts";
import type { ReadRequest, RecordReader } from "../format.ts";
import type { Pair } from "../text.ts";
import { DataInput } from "./data-io.ts";
import { readHeader, type SequenceFileHeader, SYNC_BYTES, SYNC_ESCAPE } from "./header.ts";
import { findBuiltinType, findWritableReader, type StringEncoding, type WritableReader } from "./writables.ts";

const FORMAT_NAME = "SequenceFile";
const MISMATCH_HINT = "Declare the fields in the order of the class's write(), and check the strings option.";
/** The limit for a record, and for all keys or all values of a block. */
const MAX_RECORD_BYTES = 256 * MB;
const BATCH_BYTES = 64 * KB;
const MAX_VINT_BYTES = 9;

/** If `types` lacks the key or the value, a built-in Writable class is read as its own type, and any other as bytes. */
export async function openSequenceFileReader(
  request: ReadRequest,
  types: Partial<Pair<Type<unknown>, Type<unknown>>>,
  strings: StringEncoding,
): Promise<RecordReader<Pair<unknown, unknown>>> {
  try {
    const header = await readHeader(request.file);
    const readKey = createCheckedReader("key", types.key, header.keyClass, strings);
    const readValue = createCheckedReader("value", types.value, header.valueClass, strings);
    const rawPairs = new RawPairReader(request, header, await header.codec?.load());
    await rawPairs.seekRange(header.length);
    return new SequenceFileReader(request.path, rawPairs, readKey, readValue);
  } catch (error) {
    throw toCorruptionError(error, FORMAT_NAME, request.path);
  }
}

/** Returns a function that decodes a key or value, and checks it against the declared type. */
function createCheckedReader(
  role: "key" | "value",
  declared: Type<unknown> | undefined,
  className: string,
  strings: StringEncoding,
): WritableReader {
  const builtinType = findBuiltinType(className);
  const type = declared ?? builtinType;
  if (type === undefined) return (input) => input.readBytes(input.end - input.offset);
  const read = findWritableReader(type, className, strings);
  if (read === undefined) {
    const hint = `Declare ${builtinType?.name ?? "a t.record of the fields that the class writes"}.`;
    throw createJobError(`its ${role}s are ${className}, but the job declares ${type.name}`, hint);
  }
  const createLengthError = (comparison: string) =>
    new BadRecordError(`the ${role} is ${comparison} than ${type.name}`, builtinType ? undefined : MISMATCH_HINT);
  return (input) => {
    try {
      const value = read(input);
      if (input.offset < input.end) throw createLengthError("longer");
      return type.codec.copy(value);
    } catch (error) {
      throw error instanceof UnexpectedEofError ? createLengthError("shorter") : error;
    }
  };
}

class SequenceFileReader implements RecordReader<Pair<unknown, unknown>> {
  readonly unit = "byte";
  /** Speculative, since a value may contain the sync marker. */
  readonly startOffset: number;
  offset: number;
  private batch: Iterator<RawPair> = [].values();
  private current: Pair<unknown, unknown> | undefined;
  private readonly path: string;
  private readonly rawPairs: RawPairReader;
  private readonly readKey: WritableReader;
  private readonly readValue: WritableReader;

  constructor(path: string, rawPairs: RawPairReader, readKey: WritableReader, readValue: WritableReader) {
    this.path = path;
    this.rawPairs = rawPairs;
    this.readKey = readKey;
    this.readValue = readValue;
    this.startOffset = this.offset = rawPairs.position;
  }

  async fill(): Promise<boolean> {
    this.offset = this.rawPairs.position;
    const batch = await this.rawPairs.next().catch((error) => {
      throw toCorruptionError(error, FORMAT_NAME, this.path);
    });
    this.batch = (batch ?? [])[Symbol.iterator]();
    return batch !== undefined;
  }

  next(): Pair<unknown, unknown> | undefined {
    this.current = undefined;
    const rawPair = this.nextRawPair();
    if (rawPair === undefined) return undefined;
    this.offset = rawPair.offset;
    this.current = { key: this.readKey(rawPair.key), value: this.readValue(rawPair.value) };
    return this.current;
  }

  getRawRecord(): string {
    return this.current ? formatValue(this.current) : "(binary)";
  }

  private nextRawPair(): RawPair | undefined {
    try {
      return this.batch.next().value;
    } catch (error) {
      throw toCorruptionError(error, FORMAT_NAME, this.path);
    }
  }
}

/** The serialized key and value of a record, decompressed. */
interface RawPair {
  /** The file offset of the record, or of its block. */
  readonly offset: number;
  readonly key: DataInput;
  readonly value: DataInput;
}

/** Reads the records of a split: those from each sync marker in its byte range up to the next marker. */
class RawPairReader {
  position = 0;
  private input!: BufferedReader;
  private readonly request: ReadRequest;
  private readonly header: SequenceFileHeader;
  private readonly codec: CodecImplementation | undefined;
  private readonly marker: Buffer;

  constructor(request: ReadRequest, header: SequenceFileHeader, codec: CodecImplementation | undefined) {
    this.request = request;
    this.header = header;
    this.codec = codec;
    this.marker = Buffer.concat([Buffer.alloc(4, SYNC_ESCAPE), header.sync]);
  }

  /** Moves to `resumeOffset`, to the end of the header for the first split, or to the first sync marker after `start`. */
  async seekRange(headerLength: number): Promise<void> {
    const { file, start, resumeOffset } = this.request;
    this.position = resumeOffset ?? Math.max(start && start + 1, headerLength);
    this.input = new BufferedReader(readChunks(file, this.position));
    if (resumeOffset !== undefined || start === 0) return;
    for (const { marker } = this; ;) {
      const bytes = await this.input.peek(2 * marker.length);
      const index = bytes.indexOf(marker);
      const isLast = index >= 0 || bytes.length < 2 * marker.length;
      this.skip(index >= 0 ? index : isLast ? bytes.length : bytes.length - marker.length);
      if (isLast) break;
    }
    this.position = Math.min(this.position, file.size);
  }

  /** Returns the next batch of records, or undefined at the end of the split. */
  async next(): Promise<Iterable<RawPair> | undefined> {
    const head = new DataInput(await this.input.peek(this.marker.length));
    if (head.end === 0) return undefined;
    const offset = this.position;
    const length = head.readInt();
    if (length !== SYNC_ESCAPE) {
      if (this.header.isBlockCompressed) throw new Error(`the block at byte ${offset} has no sync marker`);
      return this.readRecords(length);
    }
    if (offset > this.request.end) return undefined;
    if (!head.readBytes(SYNC_BYTES).equals(this.header.sync))
      throw new Error(`the sync marker at byte ${offset} differs from the header's`);
    this.skip(head.offset);
    return this.header.isBlockCompressed ? this.readBlock(offset) : [];
  }

  private async readRecords(firstLength: number): Promise<RawPair[]> {
    const input = new DataInput(await this.input.peek(8 + this.checkLength(firstLength)));
    const pairs: RawPair[] = [];
    let batchBytes = 0;
    do {
      const offset = this.position + input.offset;
      const length = input.readInt();
      const key = input.readSlice(input.readInt());
      const raw = input.readSlice(length - (key.end - key.offset));
      const value = this.codec ? await this.decompress(raw.readBytes(raw.end - raw.offset)) : raw;
      pairs.push({ offset, key, value });
      batchBytes += 8 + length + value.end - value.offset;
    } while (batchBytes < BATCH_BYTES && hasCompleteRecord(input));
    this.skip(input.offset);
    return pairs;
  }

  private async readBlock(offset: number): Promise<Iterable<RawPair>> {
    const count = await this.readVInt();
    const readBuffer = async () => {
      const length = this.checkLength(await this.readVInt());
      const bytes = await this.input.readExactly(length);
      this.position += length;
      return this.decompress(bytes);
    };
    const buffers = [await readBuffer(), await readBuffer(), await readBuffer(), await readBuffer()] as const;
    const [keyLengths, keys, valueLengths, values] = buffers;
    return (function* () {
      for (let remaining = count; remaining > 0; remaining--)
        yield { offset, key: keys.readSlice(keyLengths.readVInt()), value: values.readSlice(valueLengths.readVInt()) };
      if (buffers.some(({ offset, end }) => offset < end))
        throw new Error(`the block at byte ${offset} has bytes after its ${count} records`);
    })();
  }

  private async decompress(bytes: Buffer): Promise<DataInput> {
    const { codec } = this;
    if (codec === undefined) throw new Error("the header declares block compression, but no codec");
    if (codec.decompressSync) return new DataInput(codec.decompressSync(bytes, MAX_RECORD_BYTES));
    const chunks: Buffer[] = [];
    let length = 0;
    for await (const chunk of codec.decompress(new BufferedReader([bytes]))) {
      chunks.push(chunk);
      length += chunk.length;
      if (length > MAX_RECORD_BYTES) throw createSizeError();
    }
    return new DataInput(Buffer.concat(chunks));
  }

  private async readVInt(): Promise<number> {
    const input = new DataInput(await this.input.peek(MAX_VINT_BYTES));
    const value = input.readVInt();
    this.skip(input.offset);
    return value;
  }

  private checkLength(length: number): number {
    if (length < 0 || this.position + length > this.request.file.size) throw new UnexpectedEofError();
    if (length > MAX_RECORD_BYTES) throw createSizeError();
    return length;
  }

  private skip(count: number): void {
    this.input.skip(count);
    this.position += count;
  }
}

function hasCompleteRecord({ bytes, offset, end }: DataInput): boolean {
  return end - offset >= 8 && bytes.readUInt32BE(offset) <= end - offset - 8;
}

function createSizeError(): Error {
  return new Error(`a record or block exceeds the limit of ${formatSize(MAX_RECORD_BYTES)}`);
}
