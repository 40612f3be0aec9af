import { defineInput } from "./define-input.js";
import { ALPHANUMERIC, LOWER, UPPER } from "./random.js";

const POSITIONS = ["CLERK", "SALESMAN", "MANAGER", "ANALYST", "PRESIDENT"];
const DAY_START = 1_700_000_000;

/** `id,NAME,JOB,manager,1992/5/10,salary,bonus,dept` */
const createEmployeeGenerator = (pickDepartment) => (random, rowCount) => {
  const names = random.generateWords(50_000, UPPER, 4, 7);
  return (row) => {
    const manager = random.nextBoolean(0.02) ? "" : random.nextInt(1, rowCount);
    const hired = `${random.nextInt(1980, 2019)}/${random.nextInt(1, 12)}/${random.nextInt(1, 28)}`;
    const pay = `${random.nextInt(800, 9999)},${random.nextBoolean(2 / 3) ? "" : random.nextInt(0, 1999)}`;
    return `${row + 1},${random.pickItem(names)},${random.pickItem(POSITIONS)},${manager},${hired},${pay},${pickDepartment(random)}`;
  };
};

export const employees = defineInput(
  "departments.csv",
  10e6,
  createEmployeeGenerator((random) => 10 * random.nextInt(1, 8)),
);

export const skewedEmployees = defineInput(
  "departments-skewed.csv",
  10e6,
  createEmployeeGenerator((random) => (random.nextBoolean(0.9) ? 10 : 10 * random.nextInt(2, 8))),
);

/** `phone region name amount`. Each name occurs in one region, so it has one sum. */
export const payments = defineInput("regions.txt", 20e6, (random) => {
  const payers = random
    .generateWords(100_000, LOWER, 5, 10)
    .map((name) => `13${random.nextInt(1e8, 1e9 - 1)} ${random.pickItem(["sh", "bj", "sz"])} ${name} `);
  return () => random.pickItem(payers) + random.nextInt(1, 9999);
});

export const prose = defineInput("words.txt", 6e6, (random) => {
  const words = random.generateWords(500_000, LOWER, 3, 10);
  return () => {
    let line = random.pickZipf(words);
    for (let remaining = random.nextInt(4, 15); remaining > 0; remaining--) line += ` ${random.pickZipf(words)}`;
    return line;
  };
});

/** Lines of 100 bytes: a 10-character key, a tab, an 88-character value and a newline. */
export const keyedLines = defineInput("sort.txt", 5e6, (random) => {
  const filler = random.generateText(ALPHANUMERIC, 1e6);
  return () => {
    const offset = random.nextInt(0, filler.length - 88);
    return `${random.generateText(ALPHANUMERIC, 10)}\t${filler.slice(offset, offset + 88)}`;
  };
});

/** `user,time,/page`, in no order, with ten visits per user on average. */
export const visits = defineInput("sessions.csv", 10e6, (random, rowCount) => {
  const pages = random.generateWords(1000, LOWER, 6, 15);
  const users = Math.ceil(rowCount / 10);
  return () => `u${random.nextInt(1, users)},${DAY_START + random.nextInt(0, 86_399)},/${random.pickItem(pages)}`;
});
