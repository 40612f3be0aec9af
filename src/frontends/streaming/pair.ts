import type { AnyEmit } from "../../plan/job-spec.ts";
import { ByteSink, type ByteSource } from "../../util/bytes.ts";

/** A key and a value as two byte ranges of `source`. Producers reuse one instance, which is valid until the next pair. */
export class Pair {
  readonly source: ByteSource;
  start = 0;
  keyEnd = 0;
  valueStart = 0;
  end = 0;
  /** Run length: the number of identical pairs that this one represents. */
  repeatCount = 1;

  constructor(source: ByteSource) {
    this.source = source;
  }

  /** Lets a `sortBy` field, which is a property name, refer to the entire pair. */
  get self(): this {
    return this;
  }

  /** Invalid UTF-8 becomes U+FFFD. */
  getKeyText(): string {
    return this.source.bytes.toString("utf8", this.start, this.keyEnd);
  }

  set(start: number, keyEnd: number, valueStart: number, end: number): this {
    this.start = start;
    this.keyEnd = keyEnd;
    this.valueStart = valueStart;
    this.end = end;
    return this;
  }
}

export interface PairIterator {
  /** Returns undefined if no pair is available yet. */
  next(): Pair | undefined;
}

/** Emits each available pair as both key and value, and returns their number. */
export function emitAll(pairs: PairIterator, emit: AnyEmit): number {
  let count = 0;
  for (let pair = pairs.next(); pair !== undefined; pair = pairs.next(), count++) emit(pair, pair);
  return count;
}

/** Builds a pair in its own buffer. Call `startKey`, `endKey`, `startValue` and `endValue`, in that order. */
export class PairBuilder {
  readonly sink = new ByteSink();
  readonly pair = new Pair(this.sink);

  startKey(): ByteSink {
    this.sink.length = 0;
    return this.sink;
  }

  endKey(): void {
    this.pair.keyEnd = this.pair.valueStart = this.sink.length;
  }

  /** Discards the previous value and keeps the key. */
  startValue(): ByteSink {
    this.sink.length = this.pair.valueStart;
    return this.sink;
  }

  endValue(): Pair {
    this.pair.end = this.sink.length;
    return this.pair;
  }
}
