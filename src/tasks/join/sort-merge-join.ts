// The reduce side of a sort-merge join (a cogroup). The shuffle brings the records of all inputs together by key; each
// group is then separated into one side for each input, which `reduce` can iterate any number of times.
//
// A side keeps its records encoded, so each iteration decodes new objects. A large side spills to the block store.
import { crc32 } from "node:zlib";
import type { Side } from "../../api/define-join.ts";
import { bind, js } from "../../codegen/code.ts";
import { compileCode } from "../../codegen/compile.ts";
import { type BlockLocation, type BlockStore, readBlock, releaseBlock, writeBlock } from "../../shuffle/block-store.ts";
import { createCorruptSpillError } from "../../storage/local/spill-file.ts";
import { generateCompositeLiteral } from "../../types/composite-code.ts";
import { type Field, isComposite, type Type } from "../../types/type.ts";
import { ByteSink, ByteSource, PADDING_BYTES } from "../../util/bytes.ts";
import { createJobError } from "../../util/errors.ts";
import { KB, MB } from "../../util/numbers.ts";
import { type GroupReader, rejectArrayMembers, type ValueReader } from "../group-reader.ts";

/** For one side of one key. */
const SPILL_THRESHOLD_BYTES = MB;
/** A side up to this size is decoded to one string, from which its text fields are sliced. */
const MAX_SINGLE_STRING_BYTES = 16 * KB;
/** Extra capacity, so that a read buffer also fits the next batch, which may be slightly longer. */
const READ_BUFFER_HEADROOM_BYTES = 16 * KB;

export class SortMergeJoin {
  private readonly buffers: SideBuffer[];
  private readonly createSides: () => Record<string, Side<unknown>>;
  private readonly containsNull: NullTest | undefined;

  constructor(keyType: Type<unknown>, inputs: readonly Field[], blockStore: BlockStore) {
    this.containsNull = createNullTest(keyType);
    this.buffers = inputs.map(({ type }) => new SideBuffer(type.baseType.codec.readValue, blockStore));
    const sides = generateCompositeLiteral(
      { kind: "record", fields: inputs },
      ({ name }, index) => js`new ${bind(SideView)}(${bind(this.buffers[index], `${name}Buffer`)})`,
    );
    this.createSides = compileCode("join sides", js`function createSides() { return ${sides}; }`);
  }

  /**
   * Reads the records for one call of `reduce`: the current group or, if `key` contains null, only its next record. As in
   * SQL, such a key equals no other.
   */
  readSides(groups: GroupReader, key: unknown): Record<string, Side<unknown>> {
    const { buffers } = this;
    const isNullKey = this.containsNull?.(key) === true;
    this.clear();
    do {
      // The value has a presence byte for each input. Exactly one is set, and the record follows it.
      const record = groups.record!;
      const { view, valueStart, valueEnd } = record;
      let input = 0;
      while (view.getUint8(valueStart + input) === 0) input++;
      buffers[input]!.add(record, valueStart + input + 1, valueEnd - (buffers.length - input - 1));
      groups.advance();
    } while (groups.isInGroup && !isNullKey);
    return this.createSides();
  }

  clear(): void {
    for (const buffer of this.buffers) buffer.clear();
  }
}

type NullTest = (key: unknown) => boolean;

/** Returns undefined if no key of the type can contain null. `t.none` is the absence of a key, so it does not count. */
export function createNullTest({ descriptor, modifiers, baseType }: Type<unknown>): NullTest | undefined {
  if (modifiers.isNullable) {
    const testPresent = createNullTest(baseType);
    return (key) => key === null || testPresent?.(key) === true;
  }
  if (descriptor.kind === "json") return containsJsonNull;
  if (descriptor.kind === "array") {
    const testItem = createNullTest(descriptor.itemType);
    return testItem && ((key) => (key as unknown[]).some(testItem));
  }
  const fieldTests = (isComposite(descriptor) ? descriptor.fields : []).flatMap(({ name, type }): NullTest[] => {
    const testField = createNullTest(type);
    return testField ? [(key) => testField((key as Record<string, unknown>)[name])] : [];
  });
  return fieldTests.length === 0 ? undefined : (key) => fieldTests.some((test) => test(key));
}

function containsJsonNull(key: unknown): boolean {
  return key === null || (typeof key === "object" && Object.values(key).some(containsJsonNull));
}

/** Encoded records in the block store. `checksum` is their CRC-32, which is verified if they are in a file. */
interface SpilledBatch {
  readonly location: BlockLocation;
  readonly byteLength: number;
  readonly recordCount: number;
  readonly checksum: number;
}

/** The records of one side of the current key: `batches`, followed by the bytes of this sink. */
class SideBuffer extends ByteSink {
  readonly readRecord: ValueReader;
  readonly batches: SpilledBatch[] = [];
  recordCount = 0;
  unspilledCount = 0;
  /** Incremented for each key, so that a stale side can be detected. */
  generation = 0;
  private readonly blockStore: BlockStore;
  private latin1: string | undefined;
  private firstBatch: ByteSource | undefined;

  constructor(readRecord: ValueReader, blockStore: BlockStore) {
    super();
    this.readRecord = readRecord;
    this.blockStore = blockStore;
  }

  add(source: ByteSource, start: number, end: number): void {
    this.writeRange(source, start, end);
    this.recordCount++;
    this.unspilledCount++;
    if (this.length >= SPILL_THRESHOLD_BYTES) this.spill();
  }

  clear(): void {
    while (this.batches.length > 0) releaseBlock(this.batches.pop()!.location);
    this.length = this.recordCount = this.unspilledCount = 0;
    this.generation++;
    this.latin1 = this.firstBatch = undefined;
    this.invalidateStringCache();
  }

  /** Cached, so that an iteration that stops early takes time in proportion to what it reads, not to the batch size. */
  getFirstBatch(): ByteSource {
    this.firstBatch ??= loadBatch(this.batches[0]!, undefined);
    return this.firstBatch;
  }

  /** Most sides hold only a few bytes, for which decoding the base class's entire window is wasteful. */
  override decodeAscii(start: number, end: number): string {
    if (this.length > MAX_SINGLE_STRING_BYTES) return super.decodeAscii(start, end);
    this.latin1 ??= this.bytes.toString("latin1", 0, this.length);
    return this.latin1.substring(start, end);
  }

  private spill(): void {
    const bytes = this.getWrittenBytes();
    const location = this.blockStore.allocate(bytes.length);
    writeBlock(location, bytes, 0);
    this.batches.push({ location, byteLength: bytes.length, recordCount: this.unspilledCount, checksum: crc32(bytes) });
    this.length = this.unspilledCount = 0;
  }
}

function loadBatch({ location, byteLength, checksum }: SpilledBatch, reusable: Buffer | undefined): ByteSource {
  const buffer =
    reusable && reusable.length >= byteLength + PADDING_BYTES
      ? reusable
      : Buffer.allocUnsafeSlow(byteLength + READ_BUFFER_HEADROOM_BYTES);
  const content = buffer.subarray(0, byteLength);
  const bytesRead = readBlock(location, content, 0);
  if (typeof location === "string" && (bytesRead < byteLength || crc32(content) !== checksum))
    throw createCorruptSpillError(location, 0);
  return new ByteSource(buffer);
}

class SideView implements Side<unknown> {
  readonly length: number;
  private readonly side: SideBuffer;
  private readonly generation: number;
  private readonly readRecord: ValueReader;

  constructor(side: SideBuffer, readRecord = side.readRecord) {
    this.length = side.recordCount;
    this.side = side;
    this.generation = side.generation;
    this.readRecord = readRecord;
  }

  /** The same records, decoded by `readRecord`. A record's bytes are unchanged until its iterator advances. */
  withReader(readRecord: ValueReader): SideView {
    return new SideView(this.side, readRecord);
  }

  [Symbol.iterator](): Iterator<unknown> {
    return new SideIterator(this.side, this.generation, this.readRecord);
  }

  toArray(): unknown[] {
    const records = [];
    for (const record of this) records.push(record);
    return records;
  }
}

rejectArrayMembers(SideView.prototype, "A side");

/** Each iterator has its own position, so loops over one side can be nested. */
class SideIterator implements Iterator<unknown> {
  private readonly side: SideBuffer;
  private readonly generation: number;
  private readonly readRecord: ValueReader;
  private source: ByteSource;
  private offset = 0;
  /** The number of unread records in `source`. */
  private remainingCount: number;
  private nextBatchIndex = 0;
  /** Reused for each batch after the first. */
  private readBuffer: Buffer | undefined = undefined;

  constructor(side: SideBuffer, generation: number, readRecord: ValueReader) {
    this.readRecord = readRecord;
    this.side = side;
    this.generation = generation;
    this.source = side;
    this.remainingCount = side.batches.length === 0 ? side.unspilledCount : 0;
  }

  next(): IteratorResult<unknown> {
    const { side } = this;
    if (side.generation !== this.generation)
      throw createJobError(
        "A side was read after reduce had finished with its key.",
        "To keep its records, call toArray() first.",
      );
    if (this.remainingCount === 0 && side.batches.length > 0) this.openNextBatch();
    // With a single object literal, V8's escape analysis removes the allocation.
    const done = this.remainingCount === 0;
    let value: unknown;
    if (!done) {
      const { source } = this;
      source.readOffset = this.offset;
      value = this.readRecord(source);
      this.offset = source.readOffset;
      this.remainingCount--;
    }
    return { done, value } as IteratorResult<unknown>;
  }

  /** After the last batch, opens the unspilled records. */
  private openNextBatch(): void {
    const { side } = this;
    if (this.nextBatchIndex > side.batches.length) return;
    const batch = side.batches[this.nextBatchIndex++];
    this.offset = 0;
    this.remainingCount = batch?.recordCount ?? side.unspilledCount;
    if (batch === undefined) this.source = side;
    else if (batch === side.batches[0]) this.source = side.getFirstBatch();
    else {
      this.source = loadBatch(batch, this.readBuffer);
      this.readBuffer = this.source.bytes;
    }
  }
}
