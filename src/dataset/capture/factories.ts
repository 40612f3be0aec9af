// The public factories of per-worker values. A worker gets the call, and repeats it.
import { recordCalls } from "../../api/factories.ts";
import { createDeferredGetter, createPerWorker as createPerWorkerGetter } from "./per-worker.ts";

export const createPerWorker: typeof createPerWorkerGetter = recordCalls("createPerWorker", createPerWorkerGetter);

export const DEFERRED_GETTER_FACTORY_NAME = "createDeferredGetter";
const createRecordedGetter = recordCalls(DEFERRED_GETTER_FACTORY_NAME, createDeferredGetter);

/**
 * `createPerWorker` for a value that is created asynchronously and used in synchronous callbacks, such as a WebAssembly
 * module. It awaits `create` now, and each worker awaits it again before its first row.
 *
 * @example
 * const getHasher = await createPerWorkerAsync(() => xxhash());
 * const hashes = texts.map((text) => getHasher().h32(text));
 */
export async function createPerWorkerAsync<Value>(create: () => PromiseLike<Value>): Promise<() => Value> {
  const getValue = createRecordedGetter(create);
  await getValue.initialize();
  return getValue;
}
