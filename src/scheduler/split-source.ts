import { MAX_RECORD_BYTES } from "../formats/text-chunk.ts";
import type { InputCache, SpooledInput } from "../io/input-cache.ts";
import { getSplitBytes, type Split } from "../plan/split.ts";
import { clamp, KB, MB, sumBy } from "../util/numbers.ts";

/** The first splits of a spool are small, so that every core starts early. Later ones grow, which makes fewer runs. */
const SPOOL_SPLIT_BYTES = { min: 2 * MB, max: 64 * MB };
/** A split's size is its offset divided by this. */
const SPLITS_BEFORE_GROWTH = 16;
/** A split is offered once this many bytes after its end are decoded, so that its last record is usually complete. */
const READ_AHEAD_BYTES = 64 * KB;
/** How far a spool decodes beyond the running splits. With less, a task could wait for ever for the end of a record. */
const DECODE_AHEAD_BYTES = 2 * MAX_RECORD_BYTES;

/** A list of splits in input order, which may still grow. Its first split starts a file. */
export interface SplitSource {
  /** The splits that are available so far. */
  getSplits(): readonly Split[];
  /** True once `getSplits` has returned the last split. */
  readonly isComplete: boolean;
  /** Stored input bytes per byte of a split, for progress. */
  readonly storedBytesRatio: number;
  /** The bytes of a pipe, which its planned split does not count. Infinity until the pipe has ended. Default: 0. */
  readonly unplannedBytes?: number;
  onSplitStarted?(split: Split): void;
  /** No task will read `split`, or any before it, again. */
  releaseThrough?(split: Split): void;
  /** Calls `onChange` whenever more splits may be available, and resolves when there can be no more. */
  watch?(onChange: () => void): Promise<void>;
}

/**
 * A task decodes a compressed file as it reads. That leaves cores idle if the file is more than one worker's part of
 * the input, so such a file becomes a source of its own: it is decoded into a spool, which is split as it grows.
 */
export function createSplitSources(
  splits: readonly Split[],
  inputCache: InputCache,
  workerCount: number,
): SplitSource[] {
  const bytesPerWorker = sumBy(splits, getSplitBytes) / workerCount;
  const sources: SplitSource[] = [];
  let fixedSplits: Split[] | undefined;
  for (const split of splits) {
    const { path } = split.ranges[0]!;
    const materialized = split.divisible && inputCache.getMaterialized(path);
    if (materialized || (split.divisible && getSplitBytes(split) > bytesPerWorker)) {
      const input = materialized ?? inputCache.startSpool({ path });
      sources.push(new SpoolSplitSource(split, input, materialized !== undefined));
      fixedSplits = undefined;
    } else if (fixedSplits) fixedSplits.push(split);
    else {
      const list = [split];
      sources.push({ getSplits: () => list, isComplete: true, storedBytesRatio: 1 });
      fixedSplits = list;
    }
  }
  return sources;
}

class SpoolSplitSource implements SplitSource {
  isComplete = false;
  private readonly splits: Split[] = [];
  /** The planned split, which covers the entire file. */
  private readonly fileSplit: Split;
  private readonly input: SpooledInput;
  /** True if the spool must outlive this stage. */
  private readonly isMaterialized: boolean;
  private nextOffset = 0;

  constructor(fileSplit: Split, input: SpooledInput, isMaterialized: boolean) {
    this.fileSplit = fileSplit;
    this.input = input;
    this.isMaterialized = isMaterialized;
    this.decodeAhead(0);
  }

  get storedBytesRatio(): number {
    return this.input.storedBytes / (this.input.spool.size || 1);
  }

  get unplannedBytes(): number {
    if (getSplitBytes(this.fileSplit) > 0) return 0;
    return this.input.spool.hasEnded ? this.input.storedBytes : Infinity;
  }

  getSplits(): readonly Split[] {
    const { size, hasEnded, handle } = this.input.spool;
    const { index, input, ranges } = this.fileSplit;
    while (!this.isComplete) {
      const start = this.nextOffset;
      const end = Math.min(start + this.getSplitSize(start), size);
      if (!hasEnded && end + READ_AHEAD_BYTES > size) break;
      this.splits.push({ index, input, ranges: [{ path: ranges[0]!.path, spool: handle, start, end }] });
      this.nextOffset = end;
      this.isComplete = end >= size;
    }
    return this.splits;
  }

  onSplitStarted({ ranges }: Split): void {
    this.decodeAhead(ranges[0]!.end);
  }

  releaseThrough({ ranges }: Split): void {
    if (!this.isMaterialized) this.input.spool.release(ranges[0]!.end);
  }

  async watch(onChange: () => void): Promise<void> {
    const { spool } = this.input;
    const relayChanges = async () => {
      for (; !spool.hasEnded; onChange()) await spool.changes.wait();
    };
    await Promise.all([spool.finished, relayChanges()]);
  }

  private decodeAhead(offset: number): void {
    this.input.spool.requestBytes(offset + this.getSplitSize(offset) + DECODE_AHEAD_BYTES);
  }

  private getSplitSize(offset: number): number {
    const { min, max } = SPOOL_SPLIT_BYTES;
    return this.fileSplit.divisible!.size ?? clamp(Math.floor(offset / SPLITS_BEFORE_GROWTH), min, max);
  }
}
