// Writes a task's part files and side outputs: serializes pairs with the output format, buffers them, and compresses blocks.
import { memoizeByOwner } from "../codegen/specialization.ts";
import type { OutputFormat, RecordWriter } from "../formats/format.ts";
import { type Compressor, getWritableCodec, type StreamTrailer } from "../io/compression/codecs.ts";
import type { SideOutputs } from "../plan/callbacks.ts";
import type { AnyEmit } from "../plan/job-spec.ts";
import type { ShuffleRecord } from "../shuffle/sorted-run.ts";
import type { WritableFile } from "../storage/output-committer.ts";
import { parsePartitionPath } from "../storage/partition-paths.ts";
import { ByteSink } from "../util/bytes.ts";
import { createJobError } from "../util/errors.ts";
import { formatCount } from "../util/formatting.ts";
import { formatSize, KB } from "../util/numbers.ts";
import type { EmitGuard, EmitTypes } from "./emit-guard.ts";
import { getRowHeader, type TaskContext, type WrittenFile } from "./task.ts";

const FLUSH_THRESHOLD_BYTES = 256 * KB;
/** A batch of serialized pairs of this size is written without being copied to the buffer. */
const MIN_DIRECT_WRITE_BYTES = FLUSH_THRESHOLD_BYTES / 8;
const MAX_POOLED_SINK_BYTES = 4 * FLUSH_THRESHOLD_BYTES;

/** The file number in a name has five digits, so that names sort in order. */
const MAX_FILES_PER_PARTITION = 100_000;
/** A compressed stream's header and trailer, and the framing of one block. */
const COMPRESSION_OVERHEAD_BYTES = 64;
/** Of a block that cannot be compressed. */
const MAX_COMPRESSION_EXPANSION = 1.02;
/** Once this fraction of `maxFileSize` is used, a file ends. Filling the rest would take ever smaller blocks or row groups. */
const FULL_FILE_RATIO = 0.9;

interface CompressionStream {
  readonly compressor: Compressor;
  trailer: StreamTrailer;
  /** The uncompressed size of the blocks that are in the compression queue. */
  queuedBytes: number;
}

/** The state of a writer under `maxFileSize`. */
interface FileSequence {
  readonly maxFileSize: number;
  readonly closedFiles: WrittenFile[];
  readonly getFileName: (fileIndex: number) => string;
  /** Starts the next file's content in the sink. */
  readonly restart: () => void;
}

/** The name of one of a partition's files under `maxFileSize`. */
export function addFileNumber(partFileName: string, fileIndex: number): string {
  return `${partFileName}-${String(fileIndex).padStart(5, "0")}`;
}

/** Writes emitted pairs to one file, which is created at the first flush, or under `maxFileSize` to a sequence of files. */
export class PartFileWriter {
  recordCount = 0;
  /** Undefined before `open` and after `release`. */
  private writer: RecordWriter | undefined = undefined;
  private types: EmitTypes = {};
  private file: WritableFile | undefined = undefined;
  private byteCount = 0;
  private isLazy = false;
  private compression: CompressionStream | undefined = undefined;
  private sequence: FileSequence | undefined = undefined;
  /** The value of `recordCount` when the current file was started. */
  private firstRecordIndex = 0;
  private name: string;
  private readonly sink: ByteSink;
  /** Shared by all writers on this worker, because a task may write thousands of files in sequence. */
  private readonly sinkPool: ByteSink[];
  private readonly context: TaskContext;
  private readonly guard: EmitGuard;

  constructor(name: string, context: TaskContext, guard: EmitGuard) {
    this.name = name;
    this.sinkPool = memoizeByOwner(context.arena, PartFileWriter, () => []);
    this.sink = this.sinkPool.pop() ?? new ByteSink();
    this.context = context;
    this.guard = guard;
  }

  /** `emitTypes` apply where `format` has no types of its own. Without `startsFile`, no header is written. */
  async open(format: OutputFormat, emitTypes: EmitTypes = {}, startsFile = true): Promise<this> {
    const { config } = this.context;
    const key = format.key ?? emitTypes.key;
    const value = format.value ?? emitTypes.value;
    this.types = { key, value };
    this.isLazy = format.isLazy === true;
    const codec = config.compress === undefined ? undefined : getWritableCodec(config.compress);
    let extension = (format.usesExtension && format.extension) || "";
    if (codec && !format.isBinary) {
      extension += codec.suffixes[0];
      const compressor = (await codec.load()).compressor!;
      this.compression = { compressor, trailer: compressor.createTrailer(), queuedBytes: 0 };
    }
    const { maxFileSize } = config;
    const stem = this.name;
    const getFileName = (fileIndex: number) =>
      maxFileSize === undefined ? stem + extension : addFileNumber(stem, fileIndex) + extension;
    this.name = getFileName(0);
    const header = getRowHeader(config);
    const writer = await format.openWriter({
      fileName: this.name,
      partitionValues: config.concatenatesFiles ? undefined : parsePartitionPath(this.name),
      sink: this.sink,
      key,
      value,
      startsFile,
      header,
      codec,
    });
    this.writer = writer;
    if (maxFileSize === undefined) return this;
    const fileHeader = Buffer.from(this.sink.getWrittenBytes());
    const restart = writer.restart ?? (() => this.sink.writeBytes(fileHeader));
    this.sequence = { maxFileSize, closedFiles: [], getFileName, restart };
    this.writer = { ...writer, write: this.createLimitedWrite(writer) };
    return this;
  }

  readonly emit: AnyEmit = (key, value) => {
    const { writer, guard } = this;
    // After `release`, `sink` belongs to another file.
    if (!guard.isOpen || writer === undefined) return guard.rejectLateEmit();
    try {
      writer.write(key, value);
      this.endRecord();
    } catch (error) {
      throw guard.failEmit(error, this.types, key, value);
    }
  };

  /** Appends the value of `record`, which holds `pairCount` pairs that a map task has serialized in the output format. */
  appendSerialized(record: ShuffleRecord, pairCount: number): void {
    const { valueStart, valueEnd } = record;
    if (this.sequence) this.reserveFileBytes(valueEnd - valueStart);
    this.recordCount += pairCount - 1;
    if (pairCount > 1 && valueEnd - valueStart >= MIN_DIRECT_WRITE_BYTES) {
      if (this.sink.length > 0) this.flush();
      this.writeToFile(record.bytes.subarray(valueStart, valueEnd));
    } else this.sink.writeRange(record, valueStart, valueEnd);
    this.endRecord();
  }

  /** Returns one file, unless `maxFileSize` is set. */
  close(): WrittenFile[] {
    const lastFile = this.closeFile();
    this.release();
    return [...(this.sequence?.closedFiles ?? []), lastFile];
  }

  /** Returns the buffer to the pool, and discards its contents. */
  release(): void {
    this.sink.length = 0;
    if (this.sink.bytes.length <= MAX_POOLED_SINK_BYTES) this.sinkPool.push(this.sink);
    this.writer = undefined;
  }

  private closeFile(): WrittenFile {
    this.writer!.finish?.();
    if (this.recordCount > 0 || !this.isLazy) {
      this.flush();
      this.context.compressionQueue?.drain();
      if (this.compression) this.writeToFile(this.compression.trailer.finish());
      this.file!.close();
    }
    return { name: this.name, bytes: this.byteCount, records: this.recordCount - this.firstRecordIndex };
  }

  /** Returns `writer.write` for a sequence of files. Where they end depends only on the records. */
  private createLimitedWrite(writer: RecordWriter): RecordWriter["write"] {
    const { sink } = this;
    const { maxFileSize } = this.sequence!;
    const { getPendingBytes } = writer;
    if (getPendingBytes === undefined)
      return (key, value) => {
        const start = sink.length;
        writer.write(key, value);
        if (this.getMaxFileBytes(0) <= maxFileSize || this.recordCount === this.firstRecordIndex) return;
        // The record is taken back, and written again once there is room for it.
        const recordBytes = sink.length - start;
        sink.length = start;
        this.reserveFileBytes(recordBytes);
        writer.write(key, value);
      };
    // A buffered record cannot be taken back, so there must be room for one as large as any before it.
    let maxRecordBytes = 0;
    const getFileBytes = () => this.byteCount + sink.length + getPendingBytes();
    return (key, value) => {
      if (getFileBytes() + maxRecordBytes > maxFileSize && this.recordCount > this.firstRecordIndex) {
        writer.flush?.();
        if (getFileBytes() + maxRecordBytes > maxFileSize * FULL_FILE_RATIO) this.startNextFile();
      }
      const previousBytes = getFileBytes();
      writer.write(key, value);
      maxRecordBytes = Math.max(maxRecordBytes, getFileBytes() - previousBytes);
    };
  }

  /** An upper bound of the file's size if it ended after another `recordBytes`. Without compression it is exact. */
  private getMaxFileBytes(recordBytes: number): number {
    const { compression } = this;
    const pendingBytes = this.sink.length + recordBytes;
    if (compression === undefined) return this.byteCount + pendingBytes;
    return (
      this.byteCount + (compression.queuedBytes + pendingBytes) * MAX_COMPRESSION_EXPANSION + COMPRESSION_OVERHEAD_BYTES
    );
  }

  /** Starts the next file, unless the current one has no records or has room for `recordBytes`. */
  private reserveFileBytes(recordBytes: number): void {
    const { maxFileSize } = this.sequence!;
    if (this.getMaxFileBytes(recordBytes) <= maxFileSize || this.recordCount === this.firstRecordIndex) return;
    if (this.compression) {
      // The queue's length depends on timing, so it must not decide whether the block ends here.
      this.context.compressionQueue?.drain();
      if (this.getMaxFileBytes(recordBytes) <= maxFileSize) return;
      this.flush();
      this.context.compressionQueue?.drain();
      if (this.getMaxFileBytes(recordBytes) <= maxFileSize * FULL_FILE_RATIO) return;
    }
    this.startNextFile();
  }

  private startNextFile(): void {
    const { maxFileSize, closedFiles, getFileName, restart } = this.sequence!;
    if (closedFiles.push(this.closeFile()) === MAX_FILES_PER_PARTITION)
      throw createJobError(
        `A size limit of ${formatSize(maxFileSize)} needs more than ${formatCount(MAX_FILES_PER_PARTITION)} files for one partition.`,
        "Increase --max-file-size.",
      );
    this.name = getFileName(closedFiles.length);
    this.file = undefined;
    this.byteCount = 0;
    this.firstRecordIndex = this.recordCount;
    if (this.compression) this.compression.trailer = this.compression.compressor.createTrailer();
    restart();
  }

  private endRecord(): void {
    this.recordCount++;
    if (this.sink.length >= FLUSH_THRESHOLD_BYTES) this.flush();
  }

  /** Block boundaries depend only on the records, which keeps compressed output deterministic. */
  private flush(): void {
    const block = this.sink.getWrittenBytes();
    if (this.compression) this.compressBlock(block, this.compression);
    else this.writeToFile(block);
    this.sink.length = 0;
  }

  private compressBlock(block: Buffer, stream: CompressionStream): void {
    const { compressor, trailer } = stream;
    const { compressionQueue } = this.context;
    const { length } = block;
    if (this.file === undefined) this.writeToFile(compressor.header);
    trailer.update(block);
    const writeBlock = (compressed: Buffer) => {
      stream.queuedBytes -= length;
      this.writeToFile(compressed);
    };
    stream.queuedBytes += length;
    if (compressionQueue) compressionQueue.add(block, writeBlock);
    else writeBlock(compressor.compress(block));
  }

  private writeToFile(bytes: Buffer): void {
    this.file ??= this.context.createOutput(this.name);
    this.file.write(bytes);
    this.byteCount += bytes.length;
  }
}

/** The side outputs of one split or partition. An output without records leaves no file. */
export class SideOutputWriters {
  /** The value of `ctx.write`. */
  readonly write: Record<string, AnyEmit> = {};
  private readonly writers: PartFileWriter[] = [];

  async open(outputs: SideOutputs, partFileName: string, context: TaskContext, guard: EmitGuard): Promise<this> {
    for (const [name, format] of Object.entries(outputs)) {
      // With an extension, the table's glob (`out/**/*.parquet`) would match these files too.
      const writer = await new PartFileWriter(`_${name}/${partFileName}`, context, guard).open({
        ...format,
        usesExtension: false,
      });
      this.writers.push(writer);
      this.write[name] = writer.emit;
    }
    return this;
  }

  close(): WrittenFile[] {
    return this.writers.flatMap((writer) => {
      if (writer.recordCount > 0) return writer.close();
      writer.release();
      return [];
    });
  }
}
