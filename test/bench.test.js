import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, expect, test, vi } from "vitest";
import { digestKeyOrderedLines, digestLines } from "../bench/digest.js";
import { defineInput } from "../bench/inputs/define-input.js";
import { renderTables } from "../bench/report/tables.js";
import { areDigestsEqual, createTableDigest } from "../bench/table-digest.js";

const root = mkdtempSync(join(tmpdir(), "mapshard-bench-"));
vi.stubEnv("MAPSHARD_BENCH_DIR", root);
afterAll(() => rmSync(root, { recursive: true }));

function createOutput(files) {
  const directory = mkdtempSync(join(root, "out-"));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), text);
  }
  return directory;
}

test("the digest ignores order, layout and marker files", () => {
  const lines = Array.from({ length: 500_000 }, (_, i) => `key ${i}\t${i}\n`);
  const singleFile = join(createOutput({ all: lines.join("") }), "all");
  lines.reverse();
  const parts = { "a=1/x": lines.slice(0, 7).join(""), b: lines.slice(7).join(""), "_job.json": "{}\n", ".b.crc": "?" };
  expect(digestLines(createOutput(parts))).toBe(digestLines(singleFile));
});

test("the digest distinguishes changed, swapped, repeated and missing values", () => {
  const texts = ["a\t1\nb\t2\n", "a\t1\nb\t3\n", "a\t2\nb\t1\n", "a\t1\na\t1\n", "b\t2\nb\t2\n", "a\t1\n", ""];
  expect(new Set(texts.map((part) => digestLines(createOutput({ part })))).size).toBe(texts.length);
  expect(() => digestLines(createOutput({ part: "a\t1\nb" }))).toThrow("the line at byte 4 has no newline");
});

test("a table digest ignores row order and rounding errors, and detects any other difference", async () => {
  const digestTable = (files) => createTableDigest(["mean"])(createOutput(files));
  const expected = await digestTable({ all: "key,mean\na,1\nb,0.3\nc,\n" });
  const isEqual = async (files) => areDigestsEqual(expected, await digestTable(files));
  expect(await isEqual({ 0: "key,mean\nc,\nb,0.30000000000000004\n", 1: "key,mean\na,1.0\n" })).toBe(true);
  for (const rows of ["a,0.3\nb,1\nc,", "a,1\nb,0.30001\nc,", "a,1\nb,0.3\nc,0", "a,1\nb,0.3\nd,", "a,1\nb,0.3"])
    expect(await isEqual({ all: `key,mean\n${rows}\n` }), rows).toBe(false);
});

test("key order is checked within files and across them", () => {
  expect(digestKeyOrderedLines(createOutput({ 0: "a\t2\na\t1\n", 1: "b\t0\n" }))).toMatch(/^3 lines/);
  expect(() => digestKeyOrderedLines(createOutput({ 0: "b\t1\na\t1\n" }))).toThrow('"a" follows "b"');
  expect(() => digestKeyOrderedLines(createOutput({ 0: "a\t1\nc\t1\n", 1: "b\t1\n" }))).toThrow('"b" follows "c"');
});

test("an input is written again only when its seed or its generator changes", async () => {
  const log = vi.fn();
  const generateDice = async (sides, seed) => {
    const input = defineInput("dice.txt", 10_000, (random) => () => random.nextInt(1, sides));
    return readFileSync(await input({ scale: 0.5, seed, log }), "utf8");
  };
  const first = await generateDice(6, 1);
  expect(first).toMatch(/^([1-6]\n){5000}$/);
  expect(await generateDice(6, 1)).toBe(first);
  expect(log).toHaveBeenCalledTimes(1);
  expect(await generateDice(6, 2)).not.toBe(first);
  expect(await generateDice(9, 1)).toContain("9");
});

const createResult = (engine, seconds, variant) => ({
  engine,
  variant,
  seconds,
  cpuSeconds: seconds,
  peakBytes: 2 ** 20,
});

test("the table gives ratios to mapshard and to baselines, and excludes start-up workloads from the mean", () => {
  const report = renderTables({
    date: "2027-01-01",
    machine: { cpu: "a CPU", cores: 2 },
    engines: ["mapshard", "peer"].map((name) => ({ name, title: name })),
    workloads: [
      {
        name: "even",
        implementations: [createResult("mapshard", 1), createResult("mapshard", 2, "slow"), createResult("peer", 2)],
      },
      { name: "skewed", baseline: "even", implementations: [createResult("mapshard", 4), createResult("peer", 32)] },
      { name: "tiny", startup: true, implementations: [createResult("mapshard", 0.1), createResult("peer", 100)] },
    ],
  });
  expect(report.replace(/ +/g, " ").split("\n").slice(4, 9)).toEqual([
    "| even | 1.00 | 2.00 (2.00×) | |",
    "| even, slow | 2.00 | 2.00 (1.00×) | 2.00× |",
    "| skewed | 4.00 | 32.0 (8.00×) | 4.00× |",
    "| tiny | 0.100 | 100 (1000×) | |",
    "| **geometric mean** | 2.00 | 8.00 (4.00×) | |",
  ]);
});

test("the last column compares mapshard with the fastest peer of each row", () => {
  const names = ["mapshard", "duckdb", "polars"];
  const createWorkload = (name, times) => ({
    name,
    implementations: names.map((engine, i) => createResult(engine, times[i])),
  });
  const report = renderTables({
    date: "2027-01-01",
    machine: { cpu: "a CPU", cores: 2 },
    engines: names.map((name) => ({ name, title: name })),
    workloads: [createWorkload("a", [1, 8, 9]), createWorkload("b", [2, 7, 1])],
  });
  expect(report.match(/[\d.]+×(?= \|$)/gm)).toEqual(["8.00×", "0.500×", "2.00×"]);
});
