// Storage for aggregate functions. A key's state is a row of slots, each one element of a Float64Array. A value that is
// not a number is on the heap, and its slot holds its index.
import { markMutable } from "../codegen/specialization.ts";
import { TypeMismatchError } from "../types/codec.ts";
import { ByteSink } from "../util/bytes.ts";
import { ValueLists } from "./value-lists.ts";

const OVERFLOW_ENTRY_BYTES = 320;
const OBJECT_OVERHEAD_BYTES = 40;
/** An object up to this size is measured at every update. */
const MAX_ALWAYS_MEASURED_BYTES = 512;
/** Measuring an object of n bytes costs about as much as n / 16 updates of it. */
const BYTES_PER_UNMEASURED_UPDATE = 16;
/** The slot of a value that has no heap entry yet. */
const NO_ENTRY = -1;
/** Deeper than any value that a codec can encode. */
const MAX_DEPTH = 2000;

/** The running values of all keys in a combine table, or of one key in a reduce task. */
export class AggregateState {
  readonly slots: Float64Array;
  /** The estimated size of `objects` and `overflows`. */
  heapBytes = 0;
  /** In a reduce task, the number of emitted pairs that have the key. */
  pairCount = 0;
  /** In a map task, the values of holistic aggregates. */
  readonly lists: ValueLists;
  /** In a reduce task, a `ValueCollector` for each of `AggregateFunction.lists`. */
  readonly collectors: readonly unknown[];
  /** The remainder of each sum that its slots cannot hold exactly, by first slot. Almost always empty. */
  private readonly overflows = new Map<number, bigint>();
  private objects: unknown[] = [];
  /** The estimated size of each object. */
  private sizes: number[] = [];
  /** The estimated size at which each object is measured again. */
  private sizeLimits: number[] = [];

  constructor(slots: Float64Array, collectors: readonly unknown[] = []) {
    this.slots = slots;
    this.lists = new ValueLists(slots);
    this.collectors = collectors;
  }

  /** Allocates a heap entry for `slot`, with the initial `value`. */
  create(slot: number, value: unknown): void {
    this.slots[slot] = this.objects.length;
    this.objects.push(null);
    this.sizes.push(0);
    this.sizeLimits.push(0);
    this.set(slot, value);
  }

  get(slot: number): unknown {
    return this.objects[this.slots[slot]!];
  }

  /**
   * Stores `value`, the result of combining the slot's value with `later`. Measuring a large object each time would take
   * quadratic time, so it is assumed to grow by the size of `later`, and is measured when that estimate has doubled.
   */
  set(slot: number, value: unknown, later?: unknown): void {
    const index = this.slots[slot]!;
    const previousSize = this.sizes[index]!;
    const isLargeObject = previousSize > MAX_ALWAYS_MEASURED_BYTES && typeof value === "object";
    let size = isLargeObject ? previousSize + estimateHeapBytes(later) : Infinity;
    if (size >= this.sizeLimits[index]!) {
      size = estimateHeapBytes(value);
      this.sizeLimits[index] = 2 * size;
    }
    this.heapBytes += size - previousSize;
    this.sizes[index] = size;
    this.objects[index] = value;
  }

  /** Prepares `slot` for `replace`, without allocating a heap entry. */
  unset(slot: number): void {
    this.slots[slot] = NO_ENTRY;
  }

  /** Stores a `value` that is unrelated to the previous one. */
  replace(slot: number, value: unknown): void {
    if (this.slots[slot] === NO_ENTRY) this.create(slot, value);
    else this.set(slot, value, value);
  }

  /** Like `create`, for `setGrowing`. The two slots after `slot` count the updates, and say when to measure. */
  createGrowing(slot: number, value: unknown): void {
    this.create(slot, value);
    this.slots[slot + 1] = 0;
    this.slots[slot + 2] = 1;
  }

  /**
   * Stores a `value` that has grown by an unknown amount. It is measured when its number of updates has doubled, or
   * earlier if the updates since the last measurement outweigh the cost.
   */
  setGrowing(slot: number, value: unknown): void {
    const { slots } = this;
    const index = slots[slot]!;
    this.objects[index] = value;
    const updateCount = ++slots[slot + 1]!;
    if (updateCount < slots[slot + 2]!) return;
    const size = estimateHeapBytes(value);
    this.heapBytes += size - this.sizes[index]!;
    this.sizes[index] = size;
    slots[slot + 2] = updateCount + Math.min(updateCount, 64 + size / BYTES_PER_UNMEASURED_UPDATE);
  }

  addOverflow(slot: number, amount: bigint): void {
    const overflow = this.overflows.get(slot);
    if (overflow === undefined) this.heapBytes += OVERFLOW_ENTRY_BYTES;
    this.overflows.set(slot, (overflow ?? 0n) + amount);
  }

  getOverflow(slot: number): bigint | undefined {
    return this.overflows.size === 0 ? undefined : this.overflows.get(slot);
  }

  clear(): void {
    if (this.heapBytes === 0) return;
    this.objects = [];
    this.sizes = [];
    this.sizeLimits = [];
    this.overflows.clear();
    this.heapBytes = 0;
  }
}

/** A batch of emitted values whose keys have not been looked up yet. Each has a row of slots, which is written once. */
export class PendingValues {
  readonly slots: Float64Array;
  /** The encoded values of distinct counts. They are included in `heapBytes`. */
  readonly keys = new ByteSink();
  heapBytes = 0;
  private objects: unknown[];

  constructor(slotCount: number) {
    this.slots = new Float64Array(slotCount);
    this.objects = new Array(slotCount).fill(null);
    markMutable(this, "heapBytes", "objects");
  }

  create(slot: number, value: unknown): void {
    this.objects[slot] = value;
    this.heapBytes += estimateHeapBytes(value);
  }

  get(slot: number): unknown {
    return this.objects[slot];
  }

  clear(): void {
    // A copy is in the young generation, where storing a young object needs no write barrier.
    if (this.heapBytes > 0) this.objects = this.objects.slice();
    this.heapBytes = this.keys.length = 0;
  }
}

function estimateHeapBytes(value: unknown, depth = 0): number {
  if (typeof value === "string") return OBJECT_OVERHEAD_BYTES + 2 * value.length;
  return typeof value === "object" && value !== null
    ? estimateObjectBytes(value, depth + 1)
    : OBJECT_OVERHEAD_BYTES / 2;
}

function estimateObjectBytes(value: object, depth: number): number {
  if (depth > MAX_DEPTH) throw new TypeMismatchError("a value without a cycle", value);
  if (ArrayBuffer.isView(value)) return 5 * OBJECT_OVERHEAD_BYTES + value.byteLength;
  // Mostly outside the V8 heap.
  if (value instanceof Temporal.Instant) return 10 * OBJECT_OVERHEAD_BYTES;
  let size = OBJECT_OVERHEAD_BYTES;
  if (Array.isArray(value)) for (const item of value) size += estimateHeapBytes(item, depth);
  else if (value instanceof Map || value instanceof Set) {
    size += (4 + value.size) * OBJECT_OVERHEAD_BYTES;
    for (const key of value.keys()) size += estimateHeapBytes(key, depth);
    if (value instanceof Map) for (const item of value.values()) size += estimateHeapBytes(item, depth);
  } else
    for (const name in value) size += estimateHeapBytes(name) + estimateHeapBytes(value[name as keyof object], depth);
  return size;
}
