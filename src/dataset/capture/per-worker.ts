// Per-worker state: values that each worker creates for itself, instead of receiving a copy in the snapshot.
import { createUsageError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";

/**
 * Returns a getter for a value that each worker creates for itself: a connection, a parser, a cache, or anything else
 * that cannot be copied or that a callback modifies. `create` runs at the getter's first call on a worker, and the
 * value lasts until the action ends. If `create` is async, the getter returns its promise: see `createPerWorkerAsync`.
 *
 * @example
 * const getParser = createPerWorker(() => new Parser());
 * const documents = pages.map((page) => getParser().parse(page.html));
 */
export function createPerWorker<Value>(create: () => Value): () => Value {
  validateFactory(create, "createPerWorker");
  let instance: { readonly value: Value } | undefined;
  return () => {
    instance ??= { value: create() };
    return instance.value;
  };
}

/** The getter of `createPerWorkerAsync`. It has no value until `initialize` has resolved. */
export interface DeferredGetter<Value> {
  (): Value;
  initialize(): Promise<void>;
}

export function createDeferredGetter<Value>(create: () => PromiseLike<Value>): DeferredGetter<Value> {
  validateFactory(create, "createPerWorkerAsync");
  let value: Value;
  const initialize = async () => {
    value = await create();
  };
  return Object.assign(() => value, { initialize });
}

function validateFactory(create: unknown, functionName: string): void {
  if (typeof create === "function") return;
  const reason = `${functionName} needs a function that creates the value, not ${formatValue(create)}.`;
  throw createUsageError(reason, `Write ${functionName}(() => …).`);
}
