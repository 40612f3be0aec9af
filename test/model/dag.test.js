// Random DAGs of jobs and joins, in which several stages read the same one. The model evaluates each node once.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { byHash, byRange, defineJob, defineJoin, from, lines, sum, t, testJob, text } from "../../src/index.ts";
import { forEachSeed, TEMP_DIRECTORY } from "./check.js";
import { generateBudget, runInline } from "./inline-run.js";
import { createRandom } from "./random.js";

const VALUE_MODULUS = 1009;

/** Each node maps integer keys to integer values. `inputs` are the indexes of earlier nodes; node 0 reads the file. */
function generateNodes(random) {
  return random.list(random.between(2, 7), (index) => ({
    inputs: index === 0 ? [] : random.list(random.pick([1, 2, 2]), () => Math.max(0, index - random.scaled(1, index))),
    keyCount: random.scaled(1, 50),
    reducers: random.pick([1, 2, 3]),
    isSampled: random.chance(0.3),
  }));
}

const transformPair = ({ keyCount }, key, value) => [(key * 7 + value) % keyCount, value % VALUE_MODULUS];
const joinValues = (left = 0, right = 0) => (left + 3 * right) % VALUE_MODULUS;

/** Returns the pairs of each node, as a Map. */
function evaluateNodes(nodes, numbers) {
  const tables = [];
  for (const node of nodes) {
    const [left, right] = node.inputs.map((index) => tables[index]);
    const table = new Map();
    if (right) {
      for (const key of [...left.keys(), ...right.keys()]) table.set(key, joinValues(left.get(key), right.get(key)));
    } else {
      for (const pair of left ?? numbers.map((number) => [number, 1])) {
        const [key, value] = transformPair(node, ...pair);
        table.set(key, (table.get(key) ?? 0) + value);
      }
    }
    tables.push(table);
  }
  return tables;
}

function createDag(nodes) {
  const jobs = [];
  for (const [index, node] of nodes.entries()) {
    const [left, right] = node.inputs.map((input) => from(jobs[input]));
    const partition = node.isSampled ? byRange() : byHash();
    const common = {
      name: `node ${index}`,
      key: t.int,
      output: text(t.int, t.int),
      reducers: node.reducers,
      partition,
    };
    const createSide = (input) => ({ input, key: (pair) => pair.key });
    const getValue = (side) => [...side][0]?.value;
    const reduce = (key, { a, b }, emit) => emit(key, joinValues(getValue(a), getValue(b)));
    const map = left
      ? (pair, emit) => emit(...transformPair(node, pair.key, pair.value))
      : (line, emit) => emit(...transformPair(node, Number(line), 1));
    jobs.push(
      right
        ? defineJoin({ ...common, inputs: { a: createSide(left), b: createSide(right) }, reduce })
        : defineJob({ ...common, input: left ?? lines(), value: t.int, combine: sum, map }),
    );
  }
  return jobs.at(-1);
}

/** The indexes of the nodes that `index` depends on, and `index` itself. */
function findReachable(nodes, index, reachable = new Set()) {
  for (const input of nodes[index].inputs) findReachable(nodes, input, reachable);
  return reachable.add(index);
}

/** The input names of the job at `index`: each path to the file has the name of the last join side on it. */
function findInputNames(nodes, index, name = "") {
  const { inputs } = nodes[index];
  if (inputs.length === 0) return [name];
  const sideNames = inputs.length === 1 ? [name] : ["a", "b"];
  return [...new Set(inputs.flatMap((input, side) => findInputNames(nodes, input, sideNames[side])))];
}

const sortPairs = (pairs) => [...pairs].sort(([a], [b]) => a - b);

/** Returns whether some stage had two readers. */
async function checkDag(seed, directory) {
  const random = createRandom(seed);
  const nodes = generateNodes(random);
  const numbers = random.list(random.scaled(1, 300), () => random.below(1000));
  const tables = evaluateNodes(nodes, numbers);
  const expectedPairs = sortPairs(tables.at(-1));
  const reachable = [...findReachable(nodes, nodes.length - 1)];
  const inputNames = findInputNames(nodes, nodes.length - 1);
  const createInput = (value) => (inputNames[0] ? Object.fromEntries(inputNames.map((name) => [name, value])) : value);

  const [path, output] = [join(directory, "numbers"), join(directory, "out")];
  writeFileSync(path, numbers.join("\n"));
  const options = { input: createInput(path), output, tmp: directory, splitSize: random.scaled(100, 2000) };
  const simulation = { random, budget: generateBudget(random), lostWorkerCount: random.pick([0, 2]) };
  const result = await runInline(() => createDag(nodes), options, simulation);
  const outputLines = result.files.flatMap(({ name }) => readFileSync(join(output, name), "utf8").match(/.+/g) ?? []);
  expect(sortPairs(outputLines.map((line) => line.split("\t").map(Number)))).toEqual(expectedPairs);
  const stageCounts = [...result.stages, result].map(({ name, counters }) => [name, counters.REDUCE_OUTPUT_RECORDS]);
  expect(stageCounts.sort()).toEqual(reachable.map((index) => [`node ${index}`, tables[index].size]).sort());

  const { parts } = await testJob(createDag(nodes), createInput(numbers.map(String)));
  expect(sortPairs(parts.flat())).toEqual(expectedPairs);
  const edges = reachable.flatMap((index) => [...new Set(nodes[index].inputs)]);
  return new Set(edges).size < edges.length;
}

test("random DAGs write what the model does, and run each stage once", { timeout: 0 }, async () => {
  let sharedCount = 0;
  const caseCount = await forEachSeed(40, 0.05, async (seed) => {
    const directory = mkdtempSync(join(TEMP_DIRECTORY, "mapshard.model."));
    if (await checkDag(seed, directory).finally(() => rmSync(directory, { recursive: true }))) sharedCount++;
  });
  expect(sharedCount).toBeGreaterThanOrEqual(Math.floor(caseCount / 5));
});
