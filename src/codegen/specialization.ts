// Helpers that let V8 treat the objects of a hot loop as constants.
//
// A typed array access takes about ten instructions, or three if V8 knows which array it is. V8 knows the values that a
// closure captures if that closure was created only once, and any field of those that has never been reassigned. Hot code
// therefore uses the same objects for the lifetime of its thread. Using others is still correct, but slower.
//
// The first reassignment of a field discards all code that had it as a constant, and a large function then runs unoptimized
// for a long time. So a constructor calls `markMutable` for each field that hot code reads and that changes only later.

/** Reassigns each of `fields` of `owner`, so that V8 never treats it as a constant in any instance of that class. */
export function markMutable(owner: object, ...fields: string[]): void {
  for (const field of fields) Reflect.set(owner, field, Reflect.get(owner, field));
}

const cachesByOwner = new WeakMap<object, Map<unknown, unknown>>();

/** Returns the result of the first `create` call for `owner` and `key`. It is cached for the lifetime of `owner`. */
export function memoizeByOwner<Value>(owner: object, key: unknown, create: () => Value): Value {
  return cachesByOwner.getOrInsertComputed(owner, () => new Map()).getOrInsertComputed(key, () => create()) as Value;
}

/** Returns the previous result for `owner` if `inputs` has the same elements as then, and otherwise a new one. */
export function memoizeLast<Value>(owner: object, inputs: readonly unknown[], create: () => Value): Value {
  const last = memoizeByOwner(owner, memoizeLast, (): { inputs?: readonly unknown[]; value?: unknown } => ({}));
  if (last.inputs?.length !== inputs.length || inputs.some((input, index) => input !== last.inputs![index]))
    Object.assign(last, { inputs, value: create() });
  return last.value as Value;
}

/** Holds the object that a module's loops work on. V8 treats `current` as a constant until `set` changes it. */
export interface ConstantCell<Value> {
  readonly current: Value;
  set(value: Value): void;
}

export function createConstantCell<Value>(): ConstantCell<Value> {
  // Each cell has its own class, because V8 tracks the constness of a field for all instances of a class together.
  return new (class {
    declare current: Value;

    set(value: Value): void {
      if (this.current !== value) this.current = value;
    }
  })();
}
