// Checks on user callbacks that turn silently lost pairs into task failures: a late `emit`, an `emit` error that user code
// caught, and a pair that is returned instead of emitted.
import type { AnyEmit } from "../plan/job-spec.ts";
import { addMismatchContext, isPlainObject, type Type } from "../types/type.ts";
import { addErrorLocation, createJobError, type Failure } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import type { TaskContext } from "./task.ts";

/** The types of emitted pairs, if they are declared. */
export interface EmitTypes {
  readonly key?: Type<unknown>;
  readonly value?: Type<unknown>;
}

/** Shared by all `emit` functions of one task. */
export class EmitGuard {
  /** True only while a callback is running or being awaited. */
  isOpen = false;
  /** Locates the current record. `fail` calls it at once, because a caught error is rethrown at a later record. */
  private getLocation: (() => Partial<Failure>) | undefined = undefined;
  private failure: Error | undefined = undefined;
  private readonly onLateEmit: TaskContext["onLateEmit"];
  private readonly cancellation: TaskContext["cancellation"];

  constructor({ onLateEmit, cancellation }: Pick<TaskContext, "onLateEmit" | "cancellation"> = {}) {
    this.onLateEmit = onLateEmit;
    this.cancellation = cancellation;
  }

  open(getLocation?: () => Partial<Failure>): void {
    this.isOpen = true;
    this.getLocation = getLocation;
  }

  close(): void {
    this.isOpen = false;
    this.getLocation = undefined;
  }

  /** Records `error`, which fails the task even if user code catches it. Returns `error`, for the caller to throw. */
  fail(error: unknown): unknown {
    this.failure ??= addErrorLocation(error, this.getLocation?.() ?? {});
    return error;
  }

  /** Like `fail`, for an error in writing `key` and `value`. A type mismatch then names the field. */
  failEmit(error: unknown, types: EmitTypes, key: unknown, value: unknown): unknown {
    return this.fail(
      addMismatchContext(error, ["The emitted key", types.key, key], ["The emitted value", types.value, value]),
    );
  }

  throwIfFailed(): void {
    if (this.failure) throw this.failure;
  }

  rejectLateEmit(): void {
    const hint = "Make the callback async, and await everything that emits.";
    const error = createJobError("emit was called after its callback had finished.", hint);
    this.fail(error);
    if (this.onLateEmit === undefined) throw error;
    this.onLateEmit(error);
  }

  /** Calls `loop`, which calls a synchronous callback for many records. */
  runLoop<Result>(loop: () => Result): Result {
    return this.cancellation ? this.cancellation.runLoop(loop) : loop();
  }

  /** Returns what to await for `pending`, the promise of a callback. */
  awaitCallback<Result>(pending: PromiseLike<Result>): PromiseLike<Result> {
    return this.cancellation?.awaitCallback(pending) ?? pending;
  }

  /** Calls a `setup` or `cleanup` callback, and keeps the guard open until it has finished. */
  async runCallback<Result>(callback: () => Result): Promise<Awaited<Result>> {
    this.open();
    try {
      const result = callback();
      if (!isPromise(result)) this.close();
      const awaited = await (isPromise(result) ? (this.awaitCallback(result) as Result) : result);
      this.throwIfFailed();
      return awaited;
    } finally {
      this.close();
    }
  }

  /**
   * Calls `callback` with an `emit` that is valid only until that call has finished. An asynchronous callback needs this,
   * because the guard is open for the next record by the time that a late `emit` arrives.
   */
  callWithScopedEmit(callback: (emit: AnyEmit) => unknown, emit: AnyEmit): unknown {
    let isActive = true;
    const finish = (result: unknown) => {
      isActive = false;
      return result;
    };
    const result = callback((key, value) => (isActive ? emit(key, value) : this.rejectLateEmit()));
    if (!isPromise(result)) return finish(result);
    // `finally` would create two more promises for each record.
    return Promise.resolve(result).then(finish, (error) => Promise.reject(finish(error)));
  }
}

export function isAsyncFunction(callback: object): boolean {
  return callback.constructor.name === "AsyncFunction";
}

function isPromise(result: unknown): result is PromiseLike<unknown> {
  return typeof (result as PromiseLike<unknown> | undefined)?.then === "function";
}

/**
 * Returns true if `result` must be awaited. Throws if it looks like output that the callback should have emitted. It accepts
 * the result of `condition && emit(…)` and, if `hasCleanup`, that of a state update such as `state.push(…)`.
 */
export function checkCallbackResult(
  result: unknown,
  callbackName: string,
  hasCleanup: boolean,
): result is PromiseLike<unknown> {
  if (!result || result === true) return false;
  if (isPromise(result)) return true;
  const isObject = typeof result === "object";
  if (Array.isArray(result)) {
    if (result[0] === undefined) return false;
    throw createIgnoredResultError(callbackName, "an array", " If these are promises, await Promise.all() of them.");
  }
  if (isObject && "key" in result && "value" in result) throw createIgnoredResultError(callbackName, "{ key, value }");
  if (hasCleanup || (isObject && !isPlainObject(result))) return false;
  throw createIgnoredResultError(callbackName, formatValue(result));
}

function createIgnoredResultError(callbackName: string, result: string, extraHint = ""): Error {
  return createJobError(
    `${callbackName} returned ${result}, but its return value is ignored.`,
    `Call emit(key, value), and return nothing.${extraHint}`,
  );
}
