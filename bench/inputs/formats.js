import { existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { getCachePath } from "../paths.js";
import { defineInput } from "./define-input.js";
import { LOWER, Random } from "./random.js";

const ROW_COUNT = 10e6;
const HEADER = "id,name,city,amount";
const HANZI = Array.from({ length: 3000 }, (_, index) => String.fromCharCode(0x4e00 + index));

const generateLatinWords = (random, count) => random.generateWords(count, LOWER, 5, 10);
const generateChineseWords = (random, count) =>
  Array.from({ length: count }, () =>
    Array.from({ length: random.nextInt(2, 3) }, () => random.pickItem(HANZI)).join(""),
  );

/** Generates the rows that all formats share: 10,000 names, each with many amounts. */
function createSaleGenerator(random, generateWords = generateLatinWords) {
  const names = generateWords(random, 10_000);
  const cities = generateWords(random, 500);
  return (id) => ({ id, name: random.pickItem(names), city: random.pickItem(cities), amount: random.nextInt(1, 9999) });
}

const createCsvGenerator = (formatCells, generateWords) => (random) => {
  const generateSale = createSaleGenerator(random, generateWords);
  return (row) => formatCells(row === 0 ? HEADER.split(",") : Object.values(generateSale(row)));
};

const joinCells = (cells) => cells.join();

export const plainSales = defineInput("sales.csv", ROW_COUNT, createCsvGenerator(joinCells));
export const chineseSales = defineInput(
  "sales-chinese.csv",
  ROW_COUNT,
  createCsvGenerator(joinCells, generateChineseWords),
);
export const crlfSales = defineInput(
  "sales-crlf.csv",
  ROW_COUNT,
  createCsvGenerator((cells) => `${cells}\r`),
);
export const quotedSales = defineInput(
  "sales-quoted.csv",
  ROW_COUNT,
  createCsvGenerator((cells) => `"${cells.join('","')}"`),
);

export const jsonSales = defineInput("sales.jsonl", ROW_COUNT, (random) => {
  const generateSale = createSaleGenerator(random);
  return (row) => JSON.stringify(generateSale(row + 1));
});

/** A directory of 10,000 files at scale 1, with 20 rows each. */
export function smallSalesFiles({ scale, seed, log }) {
  const directory = getCachePath("inputs", `scale-${scale}-seed-${seed}`, "sales-files");
  if (existsSync(directory)) return directory;
  log(`generating ${directory}`);
  const tempDirectory = `${directory}.${process.pid}`;
  mkdirSync(tempDirectory, { recursive: true });
  const generateLine = createCsvGenerator(joinCells)(new Random(seed));
  for (let file = 0; file < 10_000 * scale; file++)
    writeFileSync(
      join(tempDirectory, `${file}.csv`),
      Array.from({ length: 21 }, (_, row) => `${generateLine(row)}\n`).join(""),
    );
  renameSync(tempDirectory, directory);
  return directory;
}
