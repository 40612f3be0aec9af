// The tables of db-benchmark's join task, without nulls and in random order (J1_1e7_NA_0_0 and its right-hand tables).
import { dirname } from "node:path";
import { defineInput } from "./define-input.js";
import { Random } from "./random.js";

const ROW_COUNT = 10_000_000;
/** For id1, id2 and id3: how many rows of `x` have each value. */
const ROWS_PER_KEY = [1_000_000, 1000, 1];
/** Of one side's keys, the fraction that the other side lacks. */
const UNMATCHED_FRACTION = 0.1;

function shuffleArray(array, random) {
  for (let index = array.length - 1; index > 0; index--) {
    const other = random.nextInt(0, index);
    [array[index], array[other]] = [array[other], array[index]];
  }
  return array;
}

/** Returns one side's `keyCount` keys. Both sides draw them from the same permutation. */
function generateKeys(keyCount, isLeft) {
  const unmatchedCount = Math.round(keyCount * UNMATCHED_FRACTION);
  const keys = new Int32Array(keyCount + unmatchedCount).map((_, index) => index + 1);
  shuffleArray(keys, new Random(keyCount));
  return isLeft ? keys.subarray(0, keyCount) : keys.subarray(unmatchedCount);
}

/** Returns `rowCount` values in random order: each of `keys` once, and the rest drawn from them. */
function generateColumn(keys, rowCount, random) {
  const column = new Int32Array(rowCount).map((_, index) => keys[index] ?? random.pickItem(keys));
  return shuffleArray(column, random);
}

/** A table has `idCount` integer columns, the same values as text, and a number. In a right table the last id is unique. */
function defineTable(name, idCount, isLeft) {
  const rowsPerKey = isLeft ? 1 : ROWS_PER_KEY[idCount - 1];
  return (options) => {
    const countRows = (divisor) => Math.ceil((ROW_COUNT / divisor) * options.scale);
    const createLineGenerator = (_random, rowCount) => {
      // A different seed for each table keeps their row orders independent.
      const random = new Random(4 * options.seed + (isLeft ? 0 : idCount));
      const columns = ROWS_PER_KEY.slice(0, idCount).map((divisor) =>
        generateColumn(generateKeys(countRows(divisor), isLeft), rowCount, random),
      );
      const names = [1, 4].flatMap((first) => columns.map((_, index) => `id${first + index}`));
      return (row) => {
        const ids = columns.map((column) => column[row]);
        const line = `${ids},${ids.map((id) => `id${id}`)},${random.nextInt(100, 100e6) / 1e6}`;
        return row === 0 ? `${names},${isLeft ? "v1" : "v2"}\n${line}` : line;
      };
    };
    return defineInput(`join/${name}.csv`, ROW_COUNT / rowsPerKey, createLineGenerator)(options);
  };
}

const x = defineTable("x", 3, true);
const rightTables = {
  small: defineTable("small", 1, false),
  medium: defineTable("medium", 2, false),
  big: defineTable("big", 3, false),
};

/** Returns an input: the directory that has x.csv and the right table `name`. */
export const defineJoinInput = (name) => async (options) => {
  await rightTables[name](options);
  return dirname(await x(options));
};
