import { defineInput } from "./define-input.js";

/** The number of values in a low-cardinality column, and the mean number of rows for a value in the others. */
const K = 100;

const formatId = (number, digitCount) => `id${String(number).padStart(digitCount, "0")}`;

/** The shape of db-benchmark's `G1_1e7_1e2_0_0`: independent uniform columns, in no order, without nulls. */
export const groupbyTable = defineInput("groupby.csv", 10e6 + 1, (random, rowCount) => {
  const highCardinality = Math.max(1, Math.floor(rowCount / K));
  return (row) =>
    row === 0
      ? "id1,id2,id3,id4,id5,id6,v1,v2,v3"
      : [
          formatId(random.nextInt(1, K), 3),
          formatId(random.nextInt(1, K), 3),
          formatId(random.nextInt(1, highCardinality), 10),
          random.nextInt(1, K),
          random.nextInt(1, K),
          random.nextInt(1, highCardinality),
          random.nextInt(1, 5),
          random.nextInt(1, 15),
          random.nextInt(0, 100e6) / 1e6,
        ].join(",");
});
