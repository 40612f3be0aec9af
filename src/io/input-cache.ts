import { join } from "node:path";
import type { FileStatus, ReadableFile } from "../storage/file-system.ts";
import type { FileSystemRegistry } from "../storage/file-system-registry.ts";
import { readChunks } from "../storage/file-utils.ts";
import { readPipe } from "../storage/local/pipe.ts";
import { openSpool, Spool } from "../storage/local/spool.ts";
import type { ByteChunks } from "./buffered-reader.ts";
import { decodeChunks, openDecodedFile } from "./decoded-file.ts";

/** An input that is being copied into a spool. */
export interface SpooledInput {
  readonly spool: Spool;
  /** The bytes of the stored input that have been read so far. */
  storedBytes: number;
}

interface InputSource {
  readonly path: string;
  readonly kind?: FileStatus["kind"];
}

/**
 * One run's decoded copies of non-splittable inputs: pipes, compressed files, and files that are not UTF-8. The main
 * thread only forwards their chunks, while zlib and the disk use threads of their own.
 */
export class InputCache {
  private readonly fileSystems: FileSystemRegistry;
  private readonly scratchDirectory: string;
  private readonly encoding: string | undefined;
  private readonly spools: Spool[] = [];
  private readonly materializedByPath = new Map<string, SpooledInput>();
  private readonly prefixesByPath = new Map<string, Uint8Array>();
  private readonly abortController = new AbortController();

  constructor(fileSystems: FileSystemRegistry, scratchDirectory: string, encoding: string | undefined) {
    this.fileSystems = fileSystems;
    this.scratchDirectory = scratchDirectory;
    this.encoding = encoding;
  }

  /** Copies all of `source` into a spool that lasts until the run ends. A binary input is not decoded. */
  materialize(source: InputSource, isBinary = false): Spool {
    const { spool } = this.materializedByPath.getOrInsertComputed(source.path, () => this.startSpool(source, isBinary));
    spool.requestBytes(Infinity);
    return spool;
  }

  getMaterialized(path: string): SpooledInput | undefined {
    return this.materializedByPath.get(path);
  }

  /** Decodes up to `maxBytes` from the start of `source` into shared memory. */
  async cachePrefix(source: InputSource, maxBytes: number): Promise<Uint8Array> {
    if (!this.prefixesByPath.has(source.path)) {
      const prefix = new Uint8Array(new SharedArrayBuffer(maxBytes));
      let length = 0;
      for await (const chunk of decodeChunks(this.readStoredChunks(source), source.path, this.encoding)) {
        prefix.set(chunk.subarray(0, maxBytes - length), length);
        length += chunk.length;
        if (length >= maxBytes) break;
      }
      this.prefixesByPath.set(source.path, prefix.subarray(0, length));
    }
    return this.prefixesByPath.get(source.path)!;
  }

  /** Starts a spool for one consumer, which controls it with `requestBytes` and `release`. */
  startSpool(source: InputSource, isBinary = false): SpooledInput {
    this.abortController.signal.throwIfAborted();
    const storedChunks = this.readStoredChunks(source, (byteCount) => (input.storedBytes += byteCount));
    const chunks = isBinary ? storedChunks : decodeChunks(storedChunks, source.path, this.encoding);
    const input = {
      spool: new Spool(join(this.scratchDirectory, `spool-${this.spools.length}`), chunks),
      storedBytes: 0,
    };
    // The consumer handles a failure, but may attach its handler later.
    input.spool.finished.catch(() => {});
    this.spools.push(input.spool);
    return input;
  }

  /** Opens an input as tasks read it: decompressed, and as UTF-8. */
  async open(path: string): Promise<ReadableFile> {
    const spool = this.getMaterialized(path)?.spool;
    const handle = spool?.handle ?? this.prefixesByPath.get(path);
    if (handle === undefined) return openDecodedFile(await this.fileSystems.open(path), path, this.encoding);
    const file = openSpool(handle);
    // If the spool ended early, `finished` rejects with the cause.
    const rethrowCause = async (error: unknown) => {
      await spool?.finished;
      throw error;
    };
    return { ...file, read: (target, position) => file.read(target, position).catch(rethrowCause) };
  }

  async close(): Promise<void> {
    this.abortController.abort();
    for (const spool of this.spools) spool.stop();
    await Promise.allSettled(this.spools.map(({ finished }) => finished));
  }

  private async *readStoredChunks({ path, kind }: InputSource, onRead?: (byteCount: number) => void): ByteChunks {
    const file = kind === "pipe" ? undefined : await this.fileSystems.open(path);
    try {
      for await (const chunk of file ? readChunks(file) : readPipe(path, this.abortController.signal)) {
        onRead?.(chunk.length);
        yield chunk;
      }
    } finally {
      await file?.close();
    }
  }
}
