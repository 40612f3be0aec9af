// Runs the Dataset examples as scripts, and compares them with DuckDB, Hadoop's output or a naive model.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { promisify } from "node:util";
import { DuckDBInstance } from "@duckdb/node-api";
import { expect, test } from "vitest";
import { LOWER, Random } from "../../bench/inputs/random.js";
import { handleRequest } from "../../examples/enrich/server.js";
import { loadReferenceCase } from "../hadoop/reference.js";
import { createTempDirectory, generateLines, ROOT, readFiles } from "../support/jobs.js";

const getExamplePath = (...segments) => join(ROOT, "examples", ...segments);
const listPartFiles = (files) =>
  Object.entries(files)
    .filter(([path]) => path.startsWith("part-"))
    .sort();
const parseJsonLines = (text) =>
  text
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

/** Runs the example `name` in `cwd`, and returns the rows that it prints. A warning on stderr fails the test. */
async function runPipeline(name, { cwd = getExamplePath(name), args = [] } = {}) {
  const script = getExamplePath(name, "pipeline.ts");
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [script, ...args], { cwd, timeout: 60_000 });
  expect(stderr).toBe("");
  return parseJsonLines(stdout);
}

test.each([
  ["tpch-q3", 10],
  ["top-repositories", 6],
])("%s returns the same rows as its SQL in DuckDB", async (name, rowCount) => {
  const instance = await DuckDBInstance.create(":memory:", { threads: "1" });
  const connection = await instance.connect();
  await connection.run(`SET file_search_path = '${getExamplePath(name)}'`);
  const sql = readFileSync(getExamplePath(name, "query.sql"), "utf8");
  const rows = (await connection.runAndReadAll(sql)).getRowObjects();
  instance.closeSync();
  const toMatcher = (value) =>
    ["number", "bigint"].includes(typeof value) ? expect.closeTo(Number(value), 6) : String(value);
  const expected = rows.map((row) =>
    Object.fromEntries(Object.entries(row).map(([column, value]) => [column, toMatcher(value)])),
  );
  expect(expected).toHaveLength(rowCount);
  expect(await runPipeline(name)).toEqual(expected);
});

test.each(["departments", "regions", "products"])("%s writes the same bytes as Hadoop", async (name) => {
  const cwd = createTempDirectory();
  cpSync(getExamplePath(name), cwd, { recursive: true });
  await runPipeline(name, { cwd });
  // Dataset adds the format's extension to the names of part files.
  const expected = listPartFiles(loadReferenceCase(`seeds/${name}`).expected).map(([path, text]) => [
    `${path}.txt`,
    text,
  ]);
  expect(expected).not.toEqual([]);
  expect(listPartFiles(readFiles(join(cwd, "out"), "latin1"))).toEqual(expected);
});

test("corpus removes short, duplicate and near-duplicate documents, and writes shuffled shards", async () => {
  const random = new Random(1);
  const originals = Array.from({ length: 500 }, (_, index) => ({
    id: `original-${index}`,
    text: random.generateWords(30, LOWER, 3, 6).join(" "),
  }));
  const documents = [
    ...originals,
    { id: "short", text: "Page not found" },
    ...originals.slice(0, 20).map(({ text }, index) => ({ id: `duplicate-${index}`, text })),
    ...originals.slice(10, 30).map(({ text }, index) => ({ id: `similar-${index}`, text: `${text} subscribe` })),
  ];
  const cwd = createTempDirectory({
    "documents.jsonl": generateLines(documents.length, (index) => JSON.stringify(documents[index])),
  });
  await runPipeline("corpus", { cwd, args: ["16k"] });

  const shards = Object.entries(readFiles(join(cwd, "out"))).filter(([path]) => path.startsWith("split="));
  const readSplit = (name) =>
    shards.filter(([path]) => path.startsWith(`split=${name}/`)).flatMap(([, text]) => parseJsonLines(text));
  const [trainRows, validationRows, testRows] = ["train", "validation", "test"].map(readSplit);
  const getIndex = ({ id }) => Number(id.split("-")[1]);
  expect([...trainRows, ...validationRows, ...testRows].sort((a, b) => getIndex(a) - getIndex(b))).toEqual(originals);
  for (const { length } of [validationRows, testRows]) expect(length).toSatisfy((count) => count >= 1 && count <= 15);

  const indexes = trainRows.map(getIndex);
  const ascendingCount = indexes.filter((index, position) => index > indexes[position - 1]).length;
  expect(ascendingCount / indexes.length).toBeCloseTo(0.5, 1);
  expect(Math.max(...shards.map(([, text]) => text.length))).toSatisfy((size) => size > 15_000 && size < 17_000);
});

test("enrich makes one request per row, 50 at a time, and keeps the input order", async () => {
  const cities = [
    ["0150", "Oslo"],
    ["01310-100", "São Paulo"],
    ["99999", null],
  ];
  const expected = Array.from({ length: 150 }, (_, id) => ({
    id,
    postcode: cities[id % 3][0],
    city: cities[id % 3][1],
  }));
  const orders = generateLines(expected.length, (id) => `${id},${expected[id].postcode}`);

  // Responds only when 50 requests are pending, in reverse order. The delay lets any excess request arrive.
  const pending = [];
  const batchSizes = [];
  const sendResponses = () => {
    batchSizes.push(pending.length);
    for (const [request, response] of pending.splice(0).reverse()) handleRequest(request, response);
  };
  await using server = createServer((request, response) => {
    if (pending.push([request, response]) === 50) setTimeout(sendResponses, 50);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const cwd = createTempDirectory({ "orders.csv": `id,postcode\n${orders}` });
  expect(await runPipeline("enrich", { cwd, args: [`http://127.0.0.1:${server.address().port}`] })).toEqual(expected);
  expect(batchSizes).toEqual([50, 50, 50]);
});

test("connected-components agrees with a naive model on a random graph", async () => {
  const random = new Random(1);
  const edges = Array.from({ length: 40 }, () => [random.nextInt(1, 80), random.nextInt(1, 80)]);
  const labels = new Map(edges.flat().map((node) => [node, node]));
  for (const edge of edges) {
    const merged = edge.map((node) => labels.get(node));
    for (const [node, label] of labels) if (merged.includes(label)) labels.set(node, Math.min(...merged));
  }
  const expected = Array.from(labels, ([node, component]) => ({ node, component })).sort((a, b) => a.node - b.node);
  const cwd = createTempDirectory({ "edges.csv": `source,target\n${edges.join("\n")}\n` });
  expect(await runPipeline("connected-components", { cwd })).toEqual(expected);
});
