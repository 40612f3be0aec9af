// Loads the broadcasts of a stage on one worker, once for all of its tasks, into memory that the budget already counts:
// the worker's part of the block store or, if that is smaller, part of its arena.
import type { InputFormat } from "../formats/format.ts";
import type { Broadcast, BroadcastInput, JobSpec } from "../plan/job-spec.ts";
import type { InputFile } from "../plan/split.ts";
import { getBlockBytes } from "../shuffle/block-store.ts";
import { removeQuietly } from "../storage/local/disk.ts";
import { KB, sumBy } from "../util/numbers.ts";
import { openInputRange } from "./split-mapper.ts";
import type { TaskContext } from "./task.ts";

const READ_BUFFER_BYTES = 64 * KB;
/** Most of it, because a run spills sequentially, and a hash table is read at random. */
const BLOCK_STORE_FRACTION = 3 / 4;
const ARENA_FRACTION = 1 / 2;

/** Call it between tasks, because what it allocates in the arena outlasts them. */
export class BroadcastLoader {
  /** By index in `JobSpec.broadcasts`: the results of `load` for the current phase. */
  readonly values: unknown[] = [];
  /** Identifies what `values` holds. The sample tasks and the map tasks of a stage have different contexts. */
  private loadedKey: string | undefined;
  private restoreArena: (() => void) | undefined;
  private readonly spillPaths: string[] = [];

  /**
   * Does nothing if the values are loaded already.
   * @param phase Undefined for both phases.
   * @param blockStoreBytes This worker's part of the block store.
   */
  async load(context: TaskContext, phase: Broadcast["phase"], blockStoreBytes: number): Promise<void> {
    const { config, arena, blockStore } = context;
    const { broadcasts: fileLists = [] } = config;
    const key = JSON.stringify([phase, config.jobId, fileLists.map((files) => files[0]?.path)]);
    if (key === this.loadedKey) return;
    this.release();
    const broadcasts: JobSpec["broadcasts"] = fileLists.length === 0 ? [] : (await context.loadJob()).broadcasts!;
    // In ascending order of size, so that the memory that one does not need goes to the larger ones.
    const pending = broadcasts
      .map((broadcast, index) => ({ broadcast, index, byteLength: sumBy(fileLists[index]!, ({ size }) => size) }))
      .filter(({ broadcast }) => phase === undefined || (broadcast.phase ?? phase) === phase)
      .sort((a, b) => a.byteLength - b.byteLength);

    let freeBlockStoreBytes = blockStoreBytes * BLOCK_STORE_FRACTION;
    const allocateMemory = (maxBytes: number, consumerCount: number): Buffer => {
      const blockBytes = Math.floor(Math.min(maxBytes, freeBlockStoreBytes / consumerCount));
      const freeArenaBytes = arena.freeBytes - arena.size * (1 - ARENA_FRACTION);
      const arenaBytes = Math.floor(Math.min(maxBytes, Math.max(freeArenaBytes / consumerCount, KB)));
      const block = blockBytes >= arenaBytes ? blockStore.allocateMemory(blockBytes) : undefined;
      if (block) {
        freeBlockStoreBytes -= blockBytes;
        return getBlockBytes(block);
      }
      this.restoreArena ??= arena.createCheckpoint();
      return arena.allocate(arenaBytes);
    };
    for (const [ordinal, { broadcast, index, byteLength }] of pending.entries()) {
      const files = fileLists[index]!;
      // A dry run has its files in memory, and no directory to spill to.
      const isInMemory = files.some(({ spool }) => spool !== undefined);
      const input: BroadcastInput = {
        byteLength,
        recordCount: sumBy(files, ({ recordCount = 0 }) => recordCount),
        forEachRecord: (format, callback) => readRecords(files, format, context, callback),
        allocateMemory: (maxBytes) =>
          isInMemory ? Buffer.allocUnsafeSlow(maxBytes) : allocateMemory(maxBytes, pending.length - ordinal),
        allocateFile: () => this.spillPaths[this.spillPaths.push(blockStore.allocateFile()) - 1]!,
      };
      this.values[index] = await broadcast.load(input);
    }
    this.loadedKey = key;
  }

  /** For a task that reads no broadcast, and whose size was planned for the entire arena. */
  freeArena(): void {
    if (this.restoreArena) this.release();
  }

  /** Memory in the block store is released with all of it, at the end of the stage. */
  private release(): void {
    this.restoreArena?.();
    this.loadedKey = this.restoreArena = undefined;
    this.values.length = 0;
    for (const path of this.spillPaths.splice(0)) removeQuietly(path);
  }
}

async function readRecords<Record>(
  files: readonly InputFile[],
  format: InputFormat<Record>,
  context: TaskContext,
  callback: (record: Record) => void,
): Promise<void> {
  const buffer = Buffer.allocUnsafeSlow(READ_BUFFER_BYTES);
  for (const { path, size, spool } of files) {
    if (size === 0) continue;
    const range = await openInputRange({ path, spool, start: 0, end: size }, format, context);
    try {
      const reader = await format.openReader({ ...range, buffer });
      while (await reader.fill()) {
        for (let record = reader.next(); record !== undefined; record = reader.next()) callback(record);
        await context.cancellation?.yieldToEventLoop();
      }
    } finally {
      await range.file.close();
    }
  }
}
