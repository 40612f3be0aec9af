// The files from which a worker builds the table of a hash join. Unlike other output of a stage they are never split, so
// they need no sync markers, and one native checksum covers thousands of entries.
//
//   block   size of its entries (4) | CRC-32 of its entries (4) | entries
//   entry   hash (4) | twice the size of the key and row, plus IS_INTEGER_KEY (4) | key | row
//
// A key that is a 32-bit integer is its own hash, and is neither encoded nor stored again.
import { crc32 } from "node:zlib";
import { bind, js } from "../../codegen/code.ts";
import { compileCode } from "../../codegen/compile.ts";
import type { InputFormat, OutputFormat, ReadRequest, RecordReader, RecordWriter } from "../../formats/format.ts";
import { createCorruptIntermediateError } from "../../formats/intermediate.ts";
import { t } from "../../types/t.ts";
import type { Type } from "../../types/type.ts";
import { ByteSink, hashBytes } from "../../util/bytes.ts";
import { KB } from "../../util/numbers.ts";

export const ENTRY_HEADER_BYTES = 8;
export const IS_INTEGER_KEY = 1;
const BLOCK_HEADER_BYTES = 8;
const MIN_BLOCK_BYTES = 32 * KB;
const FORMAT_NAME = "hash entries";

export function isIntegerKey(key: unknown): key is number {
  return typeof key === "number" && (key | 0) === key;
}

export function getEntryBytes(view: DataView, start: number): number {
  return ENTRY_HEADER_BYTES + (view.getInt32(start + 4, true) >>> 1);
}

/** Writes each value `[key, row]` as an entry. */
export function createEntryOutput(keyType: Type<unknown>, rowType: Type<unknown>): OutputFormat {
  const value = t.tuple(keyType, rowType);
  return {
    name: FORMAT_NAME,
    key: t.none,
    value,
    isBinary: true,
    // Where blocks end depends on the writers, but the entries do not.
    isConcatenable: true,
    openWriter({ sink }) {
      const block = new ByteSink();
      const finish = () => finishBlock(block, sink);
      const write = compileCode<RecordWriter["write"]>(
        `${FORMAT_NAME} ${value.name}`,
        js`function writeEntry(_, { 0: key, 1: row }) {
          const block = ${bind(block, "block")};
          block.reserve(${ENTRY_HEADER_BYTES});
          const keyStart = block.length += ${ENTRY_HEADER_BYTES};
          const isInteger = ${bind(isIntegerKey)}(key);
          if (!isInteger) ${bind(keyType.codec.writeKey, "writeKey")}(block, key);
          const hash = isInteger ? key | 0 : ${bind(hashBytes)}(block.view, keyStart, block.length, 0);
          ${bind(rowType.codec.writeValue, "writeRow")}(block, row);
          block.view.setInt32(keyStart - 8, hash, true);
          block.view.setInt32(keyStart - 4, 2 * (block.length - keyStart) + (isInteger ? ${IS_INTEGER_KEY} : 0), true);
          if (block.length >= ${MIN_BLOCK_BYTES}) ${bind(finish, "finish")}();
        }`,
      );
      return { write, finish };
    },
  };
}

/** Moves the entries of `block` to `sink`. */
function finishBlock(block: ByteSink, sink: ByteSink): void {
  if (block.length === 0) return;
  const entries = block.getWrittenBytes();
  sink.reserve(BLOCK_HEADER_BYTES);
  sink.view.setUint32(sink.length, entries.length, true);
  sink.view.setUint32(sink.length + 4, crc32(entries), true);
  sink.length += BLOCK_HEADER_BYTES;
  sink.writeBytes(entries);
  block.length = 0;
}

/** Reads entire files. Each record has the entries of one block from offset 0 to its `length`, until the next `fill`. */
export const ENTRY_BLOCK_INPUT: InputFormat<ByteSink> = {
  name: FORMAT_NAME,
  isBinary: true,
  openReader: async (request) => new BlockReader(request),
};

class BlockReader implements RecordReader<ByteSink> {
  offset = 0;
  private hasBlock = false;
  private readonly header = Buffer.alloc(BLOCK_HEADER_BYTES);
  private readonly block: ByteSink;
  private readonly request: ReadRequest;

  constructor(request: ReadRequest) {
    this.request = request;
    this.block = new ByteSink(request.buffer);
  }

  async fill(): Promise<boolean> {
    const { block, header, offset } = this;
    const { file, path, end } = this.request;
    if (offset === end) return false;
    const entriesStart = offset + (await file.read(header, offset));
    const byteLength = header.readUInt32LE(0);
    if (entriesStart < offset + header.length || entriesStart + byteLength > end)
      throw createCorruptIntermediateError(path, offset);
    block.length = 0;
    block.reserve(byteLength);
    block.length = await file.read(block.bytes.subarray(0, byteLength), entriesStart);
    if (byteLength === 0 || block.length < byteLength || crc32(block.getWrittenBytes()) !== header.readUInt32LE(4))
      throw createCorruptIntermediateError(path, offset);
    this.offset = entriesStart + byteLength;
    this.hasBlock = true;
    return true;
  }

  next(): ByteSink | undefined {
    const { hasBlock } = this;
    this.hasBlock = false;
    return hasBlock ? this.block : undefined;
  }

  getRawRecord(): string {
    return "";
  }
}
