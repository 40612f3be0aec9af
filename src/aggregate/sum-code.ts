// The generated code of exact sums. The common case of each addition is inline, because V8 inlines only a few calls in
// a function, and passes a double to any other as a heap object. It falls back to exact-sum.ts and moments.ts.
import { bind, type Code, createVariable, js } from "../codegen/code.ts";
import { SPLIT_FACTOR } from "../util/product-error.ts";
import { addDouble, addInteger, mergeOverflow, readSum, writeSum } from "./exact-sum.ts";
import { addProduct, addToExpansion, MAX_MAGNITUDE, MIN_MAGNITUDE, PRODUCT_SLOT_COUNT } from "./moments.ts";

/** A representation of a sum. All code refers to the variable `state`, and `slot` is the sum's first. */
export interface SumFormat {
  readonly slotCount: number;
  /** A statement that adds `term`, the component `index` of another sum. A value counts as component 0. */
  generateAdd(slot: Code, term: Code, index?: number): Code;
}

export const INTEGER_SUM: SumFormat = {
  slotCount: 1,
  generateAdd: (slot, term) => generateAddInteger(slot, term, addInteger),
};

export const DOUBLE_SUM: SumFormat = {
  slotCount: 2,
  generateAdd(slot, term) {
    const high = generateTwoSum(js`state.slots[${slot}]`, js`term`);
    const low = generateTwoSum(js`state.slots[${slot} + 1]`, high.error);
    return js`{
      const term = ${term};
      ${[high.statements, low.statements]}
      if (${low.error} === 0) { ${generateStore(slot, [high.sum, low.sum])} }
      else ${bind(addDouble)}(state, ${slot}, term);
    }`;
  },
};

/** A double sum whose terms are all integers. */
export const INTEGRAL_DOUBLE_SUM: SumFormat = {
  slotCount: 2,
  generateAdd: (slot, term) => generateAddInteger(slot, term, addDouble),
};

export const PRODUCT_SUM: SumFormat = {
  slotCount: PRODUCT_SLOT_COUNT,
  generateAdd: (slot, term, index = 0) => js`${bind(addToExpansion)}(state, ${slot}, ${index}, ${term});`,
};

/** The statements for a sum, other than its update. They refer to the variables `sink` and `source`. */
export function generateSumState({ slotCount, generateAdd }: SumFormat, slot: Code, identity = 0) {
  const [first, ...others] = Array.from({ length: slotCount }, (_, index) =>
    generateAdd(slot, js`source.readDouble()`, index),
  );
  return {
    clear: generateStore(slot, Array(slotCount).fill(js`${identity}`)),
    serialize: js`${bind(writeSum)}(state, ${slot}, ${slotCount}, sink);`,
    deserialize: js`${bind(readSum)}(state, ${slot}, ${slotCount}, source);`,
    merge: js`${first} if (source.readByte() !== 0) { ${others} ${bind(mergeOverflow)}(state, ${slot}, source); }`,
  };
}

function generateAddInteger(slot: Code, term: Code, addAny: typeof addDouble): Code {
  return js`{
    const term = ${term}, total = state.slots[${slot}] + term;
    if (Math.abs(total) <= ${Number.MAX_SAFE_INTEGER}) state.slots[${slot}] = total;
    else ${bind(addAny)}(state, ${slot}, term);
  }`;
}

/** A statement that adds `x` times `y` to a `PRODUCT_SUM` whose factors are all integers. */
export function generateAddIntegerProduct(slot: Code, x: Code, y: Code): Code {
  return js`{
    const x = ${x}, y = ${y}, total = state.slots[${slot}] + x * y;
    if (Math.abs(x * y) + Math.abs(total) <= ${Number.MAX_SAFE_INTEGER}) state.slots[${slot}] = total;
    else ${bind(addProduct)}(state, ${slot}, x, y);
  }`;
}

/** A statement that adds `x` times `y` to a `PRODUCT_SUM`. The common case needs only three of its slots. */
export function generateAddProduct(slot: Code, x: Code, y: Code): Code {
  const first = generateTwoSum(js`state.slots[${slot}]`, js`product`);
  const second = generateTwoSum(js`state.slots[${slot} + 1]`, js`productError`);
  const secondCarry = generateTwoSum(second.sum, first.error);
  const third = generateTwoSum(js`state.slots[${slot} + 2]`, second.error);
  const thirdCarry = generateTwoSum(third.sum, secondCarry.error);
  return js`{
    const x = ${x}, xHigh = x * ${SPLIT_FACTOR} - (x * ${SPLIT_FACTOR} - x), xLow = x - xHigh;
    const y = ${y}, yHigh = y * ${SPLIT_FACTOR} - (y * ${SPLIT_FACTOR} - y), yLow = y - yHigh;
    const product = x * y, productError = xHigh * yHigh - product + xHigh * yLow + xLow * yHigh + xLow * yLow;
    ${[first, second, secondCarry, third, thirdCarry].map(({ statements }) => statements)}
    if (${third.error} === 0 && ${thirdCarry.error} === 0 && Math.abs(x) > ${MIN_MAGNITUDE} && Math.abs(y) > ${MIN_MAGNITUDE}
        && Math.abs(x) + Math.abs(y) < ${MAX_MAGNITUDE}) { ${generateStore(slot, [first.sum, secondCarry.sum, thirdCarry.sum])} }
    else ${bind(addProduct)}(state, ${slot}, x, y);
  }`;
}

/** Declares the rounded sum of `a` and the variable `b`, and its error, like `getRoundingError`. */
function generateTwoSum(a: Code, b: Code): { statements: Code; sum: Code; error: Code } {
  const [previous, sum, error] = [createVariable("previous"), createVariable("sum"), createVariable("error")];
  const statements = js`const ${previous} = ${a}, ${sum} = ${previous} + ${b},
    ${error} = ${previous} - (${sum} - (${sum} - ${previous})) + (${b} - (${sum} - ${previous}));`;
  return { statements, sum, error };
}

function generateStore(slot: Code, values: readonly Code[]): Code {
  return js`${values.map((value, index) => js`state.slots[${slot} + ${index}] = ${value};`)}`;
}

/** Adding this rounds a magnitude below 2^51 to an integer, without the branches of `Math.round`. */
const ROUNDING_OFFSET = 2 ** 52 + 2 ** 51;

/** The expression for the unscaled integer of the decimal `value`. `scaleFactor` is 1 for any other number. */
export function generateUnits(value: Code, scaleFactor: number): Code {
  return scaleFactor === 1 ? value : js`(${value} * ${scaleFactor} + ${ROUNDING_OFFSET} - ${ROUNDING_OFFSET})`;
}
