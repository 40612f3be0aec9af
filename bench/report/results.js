/** Other engines' times are reported as multiples of this engine's. */
export const REFERENCE_ENGINE = "mapshard";

/** Formats `n` with at least three significant digits and no exponent. */
export const formatNumber = (n) => (n >= 100 ? n.toFixed(0) : n.toPrecision(3));

export const describeMachine = ({ cores, cpu }) => `${cores} cores of ${cpu.trim()}`;

/** Returns a workload's result for `variant` of `engine`, or for the engine's first variant if it lacks that one. */
export function findResult({ implementations }, engine, variant) {
  const engineResults = implementations.filter((implementation) => implementation.engine === engine);
  return engineResults.find((implementation) => implementation.variant === variant) ?? engineResults[0];
}
