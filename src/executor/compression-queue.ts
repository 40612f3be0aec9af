// Parallel compression of one output file. Its blocks are compressed independently, so idle workers can compress them
// for the task that writes the file without changing its bytes. The blocks pass through a ring buffer in shared memory.

import type { Compressor } from "../io/compression/codecs.ts";
import type { CompressionQueue } from "../tasks/task.ts";
import { waitWhileEqual } from "../util/async.ts";
import { collectGarbageIfNeeded } from "../util/gc.ts";
import { KB } from "../util/numbers.ts";

/** A block is 256 KB plus the rest of a record. Compression can expand it by a sixth. */
const INPUT_SLOT_BYTES = 320 * KB;
const OUTPUT_SLOT_BYTES = 384 * KB;
const SLOTS_PER_THREAD = 3;
/** One reduce task cannot produce blocks fast enough for more. */
export const MAX_COMPRESSION_WORKERS = 7;

// The state of a slot: free, pending, compressed, or the positive id of the thread that is compressing it.
const FREE = 0;
const PENDING = -1;
const COMPRESSED = -2;
/** Compression workers have the ids after it. */
const WRITER_ID = 1;

// Indexes into `signals`.
const CHANGE_COUNT = 0;
const IS_CLOSED = 1;
const HAS_WORKER = 2;
const OLDEST_SLOT = 3;

/** The ring buffer. All its fields are in shared memory. */
export interface CompressionQueueState {
  readonly signals: Int32Array;
  readonly states: Int32Array;
  readonly input: SlotBuffers;
  readonly output: SlotBuffers;
}

interface SlotBuffers {
  readonly lengths: Int32Array;
  readonly memory: SharedArrayBuffer;
}

/** The pages of the slots are not touched until a compression worker starts. */
export function createCompressionQueue(workerCount: number): CompressionQueueState {
  const slotCount = SLOTS_PER_THREAD * Math.min(workerCount, MAX_COMPRESSION_WORKERS + 1);
  const createInt32Array = (length: number) => new Int32Array(new SharedArrayBuffer(4 * length));
  const createSlots = (slotBytes: number) => ({
    lengths: createInt32Array(slotCount),
    memory: new SharedArrayBuffer(slotCount * slotBytes),
  });
  return {
    signals: createInt32Array(4),
    states: createInt32Array(slotCount),
    input: createSlots(INPUT_SLOT_BYTES),
    output: createSlots(OUTPUT_SLOT_BYTES),
  };
}

export function closeCompressionQueue({ signals }: CompressionQueueState): void {
  Atomics.store(signals, IS_CLOSED, 1);
  notifyWorkers(signals);
}

/** Compresses blocks until the queue is closed. `workerIndex` is unique for the queue, from 0. */
export function runCompressionWorker(queue: CompressionQueueState, workerIndex: number, compressor: Compressor): void {
  const { signals } = queue;
  const threadId = WRITER_ID + 1 + workerIndex;
  requeueBlocks(queue, threadId);
  Atomics.store(signals, HAS_WORKER, 1);
  for (;;) {
    const changeCount = Atomics.load(signals, CHANGE_COUNT);
    if (Atomics.load(signals, IS_CLOSED) === 1) return;
    if (compressOldest(queue, threadId, compressor)) collectGarbageIfNeeded();
    else waitWhileEqual(signals, CHANGE_COUNT, changeCount);
  }
}

/** The writing task's end of the queue. When no slot is free, it compresses blocks itself instead of waiting. */
export class ParallelCompressionQueue implements CompressionQueue {
  /** One for each queued block, oldest first. */
  private readonly callbacks: ((output: Buffer) => void)[] = [];
  private oldestSlot = 0;
  private readonly queue: CompressionQueueState;
  private readonly compressor: Compressor;

  constructor(queue: CompressionQueueState, compressor: Compressor) {
    this.queue = queue;
    this.compressor = compressor;
    // An earlier attempt of the task may have left blocks in the queue.
    requeueBlocks(queue, WRITER_ID);
    for (let slot = 0; slot < queue.states.length; slot++) this.freeSlot(slot);
  }

  add(block: Buffer, onCompressed: (output: Buffer) => void): void {
    const { signals, states, input } = this.queue;
    if (block.length > INPUT_SLOT_BYTES || Atomics.load(signals, HAS_WORKER) === 0) {
      this.drain();
      onCompressed(this.compressor.compress(block));
      return;
    }
    if (this.callbacks.length === states.length) this.flushOldest();
    const slot = (this.oldestSlot + this.callbacks.length) % states.length;
    this.callbacks.push(onCompressed);
    writeSlot(input, slot, block);
    Atomics.store(states, slot, PENDING);
    notifyWorkers(signals);
  }

  drain(): void {
    while (this.callbacks.length > 0) this.flushOldest();
  }

  private flushOldest(): void {
    const { queue, oldestSlot } = this;
    this.freeSlot(oldestSlot);
    this.oldestSlot = Atomics.store(queue.signals, OLDEST_SLOT, (oldestSlot + 1) % queue.states.length);
    this.callbacks.shift()!(getSlotBytes(queue.output, oldestSlot));
  }

  /** Frees `slot` once its block, if it has one, is compressed. */
  private freeSlot(slot: number): void {
    const { states } = this.queue;
    for (
      let state = Atomics.load(states, slot);
      state !== COMPRESSED && state !== FREE;
      state = Atomics.load(states, slot)
    )
      if (!compressOldest(this.queue, WRITER_ID, this.compressor) && state !== PENDING)
        waitWhileEqual(states, slot, state);
    Atomics.store(states, slot, FREE);
  }
}

/** Returns false if no block is pending. */
function compressOldest(
  { signals, states, input, output }: CompressionQueueState,
  threadId: number,
  compressor: Compressor,
): boolean {
  const oldestSlot = Atomics.load(signals, OLDEST_SLOT);
  for (let step = 0; step < states.length; step++) {
    const slot = (oldestSlot + step) % states.length;
    if (Atomics.compareExchange(states, slot, PENDING, threadId) !== PENDING) continue;
    writeSlot(output, slot, compressor.compress(getSlotBytes(input, slot)));
    Atomics.store(states, slot, COMPRESSED);
    Atomics.notify(states, slot);
    return true;
  }
  return false;
}

/** For a thread that replaces a lost one: marks the block that `threadId` was compressing as pending again. */
function requeueBlocks({ states }: CompressionQueueState, threadId: number): void {
  for (let slot = 0; slot < states.length; slot++)
    if (Atomics.compareExchange(states, slot, threadId, PENDING) === threadId) Atomics.notify(states, slot);
}

function notifyWorkers(signals: Int32Array): void {
  Atomics.add(signals, CHANGE_COUNT, 1);
  Atomics.notify(signals, CHANGE_COUNT);
}

function getSlotBytes({ lengths, memory }: SlotBuffers, slot: number): Buffer {
  return Buffer.from(memory, (slot * memory.byteLength) / lengths.length, lengths[slot]);
}

function writeSlot(slots: SlotBuffers, slot: number, bytes: Buffer): void {
  slots.lengths[slot] = bytes.length;
  getSlotBytes(slots, slot).set(bytes);
}
