import { addAbortListener } from "node:events";

export interface Cancellable extends AsyncDisposable {
  /** Stops the running work, which makes it reject. */
  cancel(): Promise<void>;
}

/** Runs `work`, and then disposes of `resource`. An abort cancels the work, and the result rejects with its reason. */
export async function runCancellable<Resource extends Cancellable, Result>(
  signal: AbortSignal | undefined,
  resource: Resource,
  work: (resource: Resource) => Promise<Result>,
): Promise<Result> {
  try {
    await using _resource = resource;
    using _listener = signal && addAbortListener(signal, () => void resource.cancel());
    signal?.throwIfAborted();
    return await work(resource);
  } catch (error) {
    signal?.throwIfAborted();
    // If the clean-up failed too, the first failure is the cause.
    let cause = error;
    while (cause instanceof SuppressedError) cause = cause.suppressed;
    throw cause;
  }
}
