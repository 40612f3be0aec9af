// The merge phase of the external sort: a k-way merge of sorted runs, through a loser tree.
import { compareBytes, readPaddedWord, SIGN_BIT } from "../util/bytes.ts";
import type { Arena } from "./arena.ts";
import { BucketReader } from "./bucket-reader.ts";
import { RunReader } from "./run-reader.ts";
import { EMPTY_RUN, type RunRange, type ShuffleRecord, type SortedRun } from "./sorted-run.ts";

const PREFIX_WORDS = 4;
/** Each prefix word of an exhausted run, which sorts last. */
const EXHAUSTED = 0x7fffffff;

/** A stable k-way merge: equal keys are returned in the order of `ranges`, which preserves the input order of values. */
export function mergeRunRanges(ranges: readonly RunRange[], arena: Arena): SortedRun {
  const runs: SortedRun[] = [];
  for (let start = 0, end = 1; start < ranges.length; start = end++) {
    while (ranges[start]!.isBucketed && ranges[end]?.isBucketed) end++;
    const first = ranges[start]!;
    runs.push(first.isBucketed ? new BucketReader(ranges.slice(start, end), arena) : new RunReader(first, arena));
  }
  return runs.length > 1 ? new LoserTree(runs) : (runs[0] ?? EMPTY_RUN);
}

/** A tournament tree. Each node stores the loser of its comparison, so a new record is compared only on its path to the root. */
class LoserTree implements SortedRun {
  private readonly runs: readonly SortedRun[];
  private readonly heads: (ShuffleRecord | undefined)[];
  /** The first 16 key bytes of each run's current record, as words whose signed order is the key order. */
  private readonly prefixes: Int32Array;
  private readonly losers: Int32Array;
  private winner = -1;

  constructor(runs: readonly SortedRun[]) {
    this.runs = runs;
    this.heads = runs.map(() => undefined);
    this.prefixes = new Int32Array(runs.length * PREFIX_WORDS);
    this.losers = new Int32Array(runs.length);
  }

  next(): ShuffleRecord | undefined {
    let { winner } = this;
    if (winner < 0) {
      this.winner = this.buildSubtree(1);
      return this.heads[this.winner];
    }
    const record = this.runs[winner]!.next();
    if (record?.hasSameKey) return record;
    this.setHead(winner, record);
    const { losers } = this;
    for (let node = (winner + losers.length) >> 1; node > 0; node >>= 1) {
      const loser = losers[node]!;
      // A branchless swap: a branch here would be mispredicted half of the time.
      const swap = (loser ^ winner) & this.getPrecedesMask(loser, winner);
      losers[node] = loser ^ swap;
      winner ^= swap;
    }
    this.winner = winner;
    return this.heads[winner];
  }

  takeSameKeyValues(): number {
    return this.runs[this.winner]!.takeSameKeyValues?.() ?? 0;
  }

  /** Initializes the subtree at `node`, and returns the index of its winning run. */
  private buildSubtree(node: number): number {
    const run = node - this.runs.length;
    if (run >= 0) {
      this.setHead(run, this.runs[run]!.next());
      return run;
    }
    const left = this.buildSubtree(2 * node);
    const right = this.buildSubtree(2 * node + 1);
    const leftWins = this.getPrecedesMask(left, right);
    this.losers[node] = leftWins ? right : left;
    return leftWins ? left : right;
  }

  private setHead(run: number, record: ShuffleRecord | undefined): void {
    const { prefixes } = this;
    const base = run * PREFIX_WORDS;
    if (this.heads[run] !== record) this.heads[run] = record;
    if (record === undefined) {
      prefixes.fill(EXHAUSTED, base, base + PREFIX_WORDS);
      return;
    }
    const { view, keyStart, keyEnd } = record;
    prefixes[base] = readPaddedWord(view, keyStart, keyEnd) ^ SIGN_BIT;
    prefixes[base + 1] = readPaddedWord(view, keyStart + 4, keyEnd) ^ SIGN_BIT;
    prefixes[base + 2] = readPaddedWord(view, keyStart + 8, keyEnd) ^ SIGN_BIT;
    prefixes[base + 3] = readPaddedWord(view, keyStart + 12, keyEnd) ^ SIGN_BIT;
  }

  /** Returns -1 (all bits set) if the current record of run `a` precedes that of run `b`, otherwise 0. */
  private getPrecedesMask(a: number, b: number): number {
    const { prefixes } = this;
    const x = a << 2;
    const y = b << 2;
    const high = (compareWords(prefixes[x]!, prefixes[y]!) << 1) + compareWords(prefixes[x | 1]!, prefixes[y | 1]!);
    const low =
      (compareWords(prefixes[x | 2]!, prefixes[y | 2]!) << 1) + compareWords(prefixes[x | 3]!, prefixes[y | 3]!);
    const weighted = (high << 2) + low;
    return (weighted !== 0 ? weighted : this.breakTie(a, b)) >> 31;
  }

  /** Compares the keys after their equal prefixes, then the run indexes. */
  private breakTie(a: number, b: number): number {
    const x = this.heads[a];
    const y = this.heads[b];
    if (x === undefined || y === undefined) return x === undefined ? 1 : -1;
    const xRest = x.keyEnd - x.keyStart - 4 * PREFIX_WORDS;
    const yRest = y.keyEnd - y.keyStart - 4 * PREFIX_WORDS;
    return compareBytes(x.view, x.keyEnd - xRest, xRest, y.view, y.keyEnd - yRest, yRest) || a - b;
  }
}

function compareWords(a: number, b: number): number {
  return +(a > b) - +(a < b);
}
