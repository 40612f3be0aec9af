// Random joins, compared with a model that filters the inputs for each key.
import * as mapshard from "mapshard";
import { expect, test } from "vitest";
import { forEachSeed } from "./check.js";
import { createPartitioner, createType, serializeValue } from "./job.js";
import { createPartitionFunction, groupByKey } from "./model.js";
import { createRandom } from "./random.js";
import { generatePartitioner } from "./stages.js";
import { denormalize, normalize } from "./stored-form.js";
import { createValueGenerator, generateType } from "./values.js";

const { csv, defineJoin, t, testJob } = mapshard;
const Row = t.record({ id: t.int, keyIndex: t.int });

function containsNull(key) {
  return key === null || (typeof key === "object" && Object.values(key).some(containsNull));
}

/** Returns the expected calls of `reduce`: the key, then the ids of each input's rows. */
function getExpectedCalls(job, pairs, names) {
  return groupByKey(job, pairs).flatMap(([key, rows]) =>
    (containsNull(key) ? rows.map((row) => [row]) : [rows]).map((group) => ({
      key,
      ids: names.map((name) => group.filter((row) => row.name === name).map((row) => row.id)),
    })),
  );
}

/** Returns whether two inputs had the same null key. */
async function checkJoin(seed) {
  const random = createRandom(seed);
  const job = { key: generateType(random), value: { kind: "none" }, reducers: random.pick([1, 2, 3, 7]) };
  const makeValue = createValueGenerator(random, { breaks: true });
  const keys = random.list(random.scaled(1, 20), () => normalize(job.key, makeValue(job.key), true));
  const names = ["a", "b", "c"].slice(0, random.between(2, 3));
  const rows = names.flatMap((name) =>
    random.list(random.below(40), (id) => ({ name, id, keyIndex: random.below(keys.length) })),
  );
  const pairs = rows.map((row) => [keys[row.keyIndex], row]);
  const pairsWithoutValues = pairs.map(([key]) => [key, null]);
  Object.assign(job, generatePartitioner(random, job, pairsWithoutValues));

  const input = { input: csv(Row), key: (row) => denormalize(job.key, keys[row.keyIndex], true, row.id) };
  const getIds = (side) => Array.from(side, (row) => row.id);
  const join = defineJoin({
    key: createType(t, job.key),
    inputs: Object.fromEntries(names.map((name) => [name, input])),
    partition: createPartitioner(mapshard, job),
    reducers: job.reducers,
    reduce: (key, sides, emit) => emit(serializeValue(key), JSON.stringify(Object.values(sides).map(getIds))),
  });
  const { parts, partitions } = await testJob(join, {
    ...Object.fromEntries(names.map((name) => [name, []])),
    ...Object.groupBy(rows, (row) => row.name),
  });

  // The model takes no sample, so for a sampled partitioner it accepts any one partition for each key.
  const isSampled = job.partition.name === "balanced" || (job.partition.name === "byRange" && !job.partition.parameter);
  const observed = new Map(parts.flatMap((calls, index) => calls.map(([key]) => [key, index])));
  const getPartition = createPartitionFunction(job, isSampled ? observed : undefined);
  const calls = getExpectedCalls(job, pairs, names);
  const expected = partitions.map(({ index, value = index }) =>
    calls
      .filter(({ key }) => getPartition(key, null) === value)
      .map(({ key, ids }) => [serializeValue(key), JSON.stringify(ids)]),
  );
  expect(parts).toEqual(expected);
  expect(parts.flat()).toHaveLength(calls.length);
  return groupByKey(job, pairs).some(([key, rows]) => containsNull(key) && rows[0].name !== rows.at(-1).name);
}

test("random joins call reduce as the model does", { timeout: 0 }, async () => {
  let nullKeyCaseCount = 0;
  const caseCount = await forEachSeed(300, 0.2, async (seed) => {
    if (await checkJoin(seed)) nullKeyCaseCount++;
  });
  expect(nullKeyCaseCount).toBeGreaterThanOrEqual(Math.floor(caseCount / 10));
});
