// Generates inline code that parses a number in plain notation while it searches for its end.
import { bind, type Code, js } from "../codegen/code.ts";
import { EXACT_DIGITS, POWERS_OF_TEN } from "../types/digits.ts";
import type { TypeDescriptor } from "../types/type.ts";
import { MINUS, ZERO } from "../util/ascii.ts";
import { generateByteLiteral, generateDigitValue } from "./byte-code.ts";

const MAX_INT32_DIGITS = 9;
const MAX_FINITE_DIGITS = 308;
const SCALES = Float64Array.from(POWERS_OF_TEN);

export interface NumberScan {
  /**
   * Statements that advance `offset` over `-?\d*(\.\d*)?`, and leave the next byte, minus "0", in the variable `word`.
   * They declare variables, among them `integerStart` and `integerDigits`.
   */
  readonly statements: Code;
  /** An expression that is false if the text is incomplete or too long, so that it needs the type's own parser. */
  readonly isValid: Code;
  /** For a type that accepts any number of digits: a weaker `isValid`, which suffices if `value` is not needed. */
  readonly isWellFormed?: Code;
  readonly value: Code;
}

/** `point` is the decimal separator, or undefined to accept only integers. Returns undefined for a type without a fast path. */
export function generateNumberScan(descriptor: TypeDescriptor, point: number | undefined): NumberScan | undefined {
  const { kind } = descriptor;
  const scanInteger = js`let integer = 0, sign = 1;
    if (view.getUint8(offset) === ${generateByteLiteral(MINUS)}) { sign = -1; offset++; }
    const integerStart = offset;
    ${generateDigitLoop(js`integer`, kind !== "long")}
    const integerDigits = offset - integerStart;`;
  const generateHasDigits = (maxCount: number) => js`(integerDigits - 1) >>> 0 < ${maxCount}`;
  const signedInteger = js`Math.imul(sign, integer)`;
  if (kind === "int")
    return { statements: scanInteger, isValid: generateHasDigits(MAX_INT32_DIGITS), value: signedInteger };
  // Adding zero turns -0, which only floating-point types have, into 0.
  if (kind === "long")
    return { statements: scanInteger, isValid: generateHasDigits(EXACT_DIGITS), value: js`sign * integer + 0` };
  if (descriptor.kind !== "decimal" && kind !== "double") return undefined;

  const scanFraction =
    point !== undefined &&
    js`if (word === ${generateDigitValue(point)}) {
      const fractionStart = ++offset;
      ${generateDigitLoop(js`fraction`, true)}
      fractionDigits = offset - fractionStart;
      isComplete = fractionDigits > 0;
    }`;
  const statements = js`${scanInteger}
    let fraction = 0, fractionDigits = 0, isComplete = true;
    ${scanFraction}`;
  const scale = js`${bind(SCALES, "SCALES")}[fractionDigits]`;
  // Both operands are exact, so the division rounds once, as a full parser would.
  const value = js`sign * (integer * ${scale} + fraction) / ${scale}`;
  if (descriptor.kind !== "decimal") {
    const isValid = js`isComplete && ${generateHasDigits(MAX_INT32_DIGITS)} && fractionDigits <= ${MAX_INT32_DIGITS}
      && integerDigits + fractionDigits <= ${EXACT_DIGITS}`;
    return { statements, isValid, isWellFormed: js`isComplete && ${generateHasDigits(MAX_FINITE_DIGITS)}`, value };
  }
  const isValid = js`isComplete && ${generateHasDigits(Math.min(MAX_INT32_DIGITS, EXACT_DIGITS - descriptor.scale))}
    && fractionDigits <= ${Math.min(MAX_INT32_DIGITS, descriptor.scale)}`;
  return { statements, isValid, value: js`${value} + 0` };
}

/** Advances `offset` over any digits, and appends them to `variable`. With `isInt32` it is faster, but wraps around. */
function generateDigitLoop(variable: Code, isInt32: boolean): Code {
  return js`for (; (word = view.getUint8(offset) - ${generateByteLiteral(ZERO)}) >>> 0 <= 9; offset++)
    ${variable} = ${isInt32 ? js`(Math.imul(${variable}, 10) + word) | 0` : js`${variable} * 10 + word`};`;
}
