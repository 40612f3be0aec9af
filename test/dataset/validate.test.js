import { join } from "node:path";
import { csv, Dataset, parquet, t } from "mapshard";
import * as v from "valibot";
import { expect, test } from "vitest";
import { createTempDirectory, generateLines, readFiles } from "../support/jobs.js";

const Item = t.record({ id: t.int, name: t.text });
const EvenItem = v.object({ id: v.pipe(v.number(), v.multipleOf(2, "is odd")) });
const SKIP = { maxBadRecords: Infinity, onLog() {} };

function readItems(rowCount) {
  const directory = createTempDirectory({ "items.csv": `id,name\n${generateLines(rowCount, (id) => `${id},n${id}`)}` });
  return Dataset.read(join(directory, "items.csv"), csv(Item));
}

/** The lines of `_bad-records.jsonl`. */
async function collectBadRecords(dataset, options) {
  const output = join(createTempDirectory(), "out");
  await dataset.write(output, undefined, { ...SKIP, ...options });
  return readFiles(output)["_bad-records.jsonl"].trimEnd().split("\n").map(JSON.parse);
}

test("a row is replaced by the schema's output", async () => {
  const schema = v.object({ name: v.pipe(v.string(), v.toUpperCase()), tag: v.optional(v.string(), "none") });
  expect(await readItems(2).validate(schema).toArray()).toEqual([
    { name: "N0", tag: "none" },
    { name: "N1", tag: "none" },
  ]);
});

test("a failing row fails the run with its line, its record, and each issue's path and message", async () => {
  const schema = v.object({ lines: v.array(v.object({ id: v.literal(0, "is not 0") })), name: v.number("is text") });
  const dataset = readItems(3).map(({ id }) => ({ lines: [{ id: 0 }, { id }], name: id === 0 ? 1 : "x" }));
  const { details } = await dataset
    .validate(schema)
    .toArray()
    .catch((error) => error);
  expect(details).toMatchObject({
    reason: "Validation failed: lines[1].id: is not 0; name: is text",
    line: 3,
    record: "1,n1",
    remedy: expect.stringContaining("maxBadRecords"),
  });
});

test("maxBadRecords is the number of rows that may fail", async () => {
  const dataset = readItems(6).validate(EvenItem);
  expect(await dataset.toArray({ ...SKIP, maxBadRecords: 3 })).toEqual([{ id: 0 }, { id: 2 }, { id: 4 }]);
  await expect(dataset.toArray({ maxBadRecords: 2 })).rejects.toThrow(/line 3: Validation failed: id: is odd/);
});

test("a failing row of a flatMap does not discard the others", async () => {
  const dataset = readItems(1).flatMap(() => [1, 2, 3, 4].map((id) => ({ id })));
  expect(await dataset.validate(EvenItem).toArray(SKIP)).toEqual([{ id: 2 }, { id: 4 }]);
});

test("a schema may be asynchronous for some rows only, and the order is kept", async () => {
  const validate = (row) => {
    const result = row.id % 3 === 0 ? { issues: [{ message: "no" }] } : { value: row.id };
    return row.id % 2 === 0 ? new Promise((resolve) => setTimeout(resolve, 1, result)) : result;
  };
  const dataset = readItems(9).validate({ "~standard": { version: 1, vendor: "test", validate } });
  expect(await dataset.toArray(SKIP)).toEqual([1, 2, 4, 5, 7, 8]);
});

test("after mapAsync, bad records name their own lines, in input order", async () => {
  const dataset = readItems(40)
    .validate(
      v.object({
        id: v.pipe(
          v.number(),
          v.check((id) => id % 10 !== 0),
        ),
      }),
    )
    .mapAsync(async (row) => row)
    .validate(EvenItem);
  const expectedIds = Array.from({ length: 40 }, (_, id) => id).filter((id) => id % 2 === 1 || id % 10 === 0);
  expect(await collectBadRecords(dataset)).toMatchObject(
    expectedIds.map((id) => ({ line: id + 2, record: `${id},n${id}` })),
  );
});

test("after mapAsync, a bad record of Parquet is read again from its own file", async () => {
  const directory = join(createTempDirectory(), "items");
  await readItems(4).union(readItems(2)).write(directory, parquet(Item));
  const dataset = Dataset.read(directory, parquet(Item))
    .mapAsync(async ({ id }) => ({ id }))
    .validate(EvenItem);
  const records = [1, 3, 1].map((id) => ({ row: id + 1, record: `{"id":${id},"name":"n${id}"}` }));
  expect(await collectBadRecords(dataset)).toMatchObject(records);
  await expect(dataset.toArray()).rejects.toMatchObject({ details: { record: records[0].record } });
});

test("after mapBatches, the row itself is saved", async () => {
  const dataset = readItems(2)
    .mapBatches((rows) => rows.toReversed())
    .validate(EvenItem);
  expect(await collectBadRecords(dataset)).toEqual([
    { file: expect.any(String), reason: "Validation failed: id: is odd", record: '{"id":1,"name":"n1"}' },
  ]);
});
