// Forces garbage collections, to keep each thread within its part of the memory budget. By default V8 lets a heap grow
// to four times its live size, and dead buffers to 64 MB. A heap limit would prevent that, but would also fail a job
// whose own code keeps a large table.
//
// The state is that of this thread's heap. Only a process that mapshard owns sets a threshold, and it has one run.

/** A large heap takes long to collect, so it may grow by this fraction if that exceeds the threshold. */
const MAX_GROWTH_FRACTION = 1 / 4;

type GcFunction = (options?: { type: "major"; execution: "sync"; flavor: "last-resort" }) => void;

let v8: typeof import("node:v8") | undefined;
let gc: GcFunction | undefined;
let thresholdBytes = Infinity;
/** The minimum of `getUsedBytes()` since the last collection. */
let liveBytes = Infinity;
/** Allocated since the last collection, outside the memory that V8 reports. */
let nativeBytes = 0;

/** Sets the heap growth after which this thread collects. Infinity leaves collections to V8. */
export function setGcThreshold(byteCount: number): void {
  // Each stage sets the threshold again. A new baseline would count the previous stage's garbage as live.
  if (thresholdBytes === Infinity) {
    liveBytes = Infinity;
    nativeBytes = 0;
  }
  thresholdBytes = byteCount;
}

/** Counts memory that only a collection frees, but that V8's statistics omit, towards the threshold. */
export function addNativeBytes(byteCount: number): void {
  nativeBytes += byteCount;
}

/** Cheap enough to call for each block that is read or written. */
export function collectGarbageIfNeeded(): void {
  if (thresholdBytes === Infinity) return;
  const usedBytes = getUsedBytes();
  liveBytes = Math.min(liveBytes, usedBytes);
  if (usedBytes - liveBytes + nativeBytes < Math.max(thresholdBytes, liveBytes * MAX_GROWTH_FRACTION)) return;
  gc ??= exposeGc();
  gc();
  nativeBytes = 0;
  liveBytes = getUsedBytes();
}

/** Also frees what an ordinary collection keeps: compiled code, and the heap's unused pages. */
export function shrinkHeap(): void {
  gc ??= exposeGc();
  // The engine is loaded with the bytecode of all its functions, which V8 would flush only once it is old.
  const { setFlagsFromString } = process.getBuiltinModule("node:v8");
  setFlagsFromString("--stress-flush-code");
  gc({ type: "major", execution: "sync", flavor: "last-resort" });
  setFlagsFromString("--no-stress-flush-code");
  liveBytes = Infinity;
}

function getUsedBytes(): number {
  v8 ??= process.getBuiltinModule("node:v8");
  const { used_heap_size: heapBytes, external_memory: bufferBytes } = v8.getHeapStatistics();
  return heapBytes + bufferBytes;
}

function exposeGc(): GcFunction {
  process.getBuiltinModule("node:v8").setFlagsFromString("--expose-gc");
  return process.getBuiltinModule("node:vm").runInNewContext("gc");
}
