/** Splits a double into two halves of 26 bits (Veltkamp), whose products are exact. */
export const SPLIT_FACTOR = 2 ** 27 + 1;

/** The exact product minus `x * y`, by Dekker's algorithm. Neither may overflow or underflow. */
export function getProductError(x: number, y: number): number {
  const xHigh = x * SPLIT_FACTOR - (x * SPLIT_FACTOR - x);
  const yHigh = y * SPLIT_FACTOR - (y * SPLIT_FACTOR - y);
  const xLow = x - xHigh;
  const yLow = y - yHigh;
  return xHigh * yHigh - x * y + xHigh * yLow + xLow * yHigh + xLow * yLow;
}
