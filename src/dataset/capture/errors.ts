import { createUsageError, MapshardError } from "../../util/errors.ts";

const PER_WORKER_HINT =
  "Create it on each worker: const getValue = createPerWorker(() => …), or await createPerWorkerAsync(() => …).";

export const MUTATION_HINT =
  "Each worker has its own copy of captured values, so they are read-only. Return the data as rows, or use aggregate " +
  "or distinct. For a cache or a scratch buffer, use createPerWorker(() => …).";

/** A captured value has no identical copy. A local run then uses the calling thread; a cluster run fails with this error. */
export class UncopyableError extends MapshardError {
  /** The captured variable from which the value is reachable. */
  readonly variable: string;
  /** A clause, such as `it holds a Socket`. */
  readonly reason: string;

  constructor(variable: string, reason: string, hint = PER_WORKER_HINT) {
    const message = `The captured variable "${variable}" cannot be sent to workers: ${reason}.`;
    super({ kind: "usage", reason: message, remedy: hint });
    this.variable = variable;
    this.reason = reason;
  }
}

export function createAssignmentError(variable: string): MapshardError {
  return createUsageError(`A callback assigns to the captured variable "${variable}".`, MUTATION_HINT);
}
