type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

/** `expectType(x).is<T>()` compiles only if `x` is exactly a `T`: not wider, not narrower, and not `any`. */
export declare function expectType<Actual>(value: Actual): {
  is<Expected>(...mismatch: Same<Actual, Expected> extends true ? [] : [never]): void;
};
