import { csv, defineJoin, t, testJob } from "mapshard";
import { expect, test } from "vitest";

const Row = t.record({ id: t.text, email: t.text.optional() });
const INPUTS = {
  people: { text: "id,email\nAnn,a@example.com\nBob,\nCy,\n" },
  orders: { text: "id,email\n1,a@example.com\n2,\n3,\n" },
};

/** Returns the ids that each call of `reduce` gets. */
async function getCalls(key, getKey) {
  const input = { input: csv(Row), key: getKey };
  const job = defineJoin({
    key,
    inputs: { people: input, orders: input },
    async reduce(_key, { people, orders }, emit) {
      await null;
      emit([...people, ...orders].map(({ id }) => id).join(), null);
    },
  });
  return (await testJob(job, INPUTS)).parts[0].map(([ids]) => ids).sort();
}

test.each([
  ["null", t.text.optional(), (row) => row.email],
  ["undefined", t.text.optional().desc(), (row) => row.email?.toLowerCase()],
  ["a null field", t.record({ tenant: t.int, email: t.text.optional() }), ({ email }) => ({ tenant: 1, email })],
  ["a nested null", t.tuple(t.array(t.text.optional())), (row) => [[row.email]]],
  ["a JSON null", t.json(), (row) => [1, row.email]],
])("each record whose key is or has %s is reduced alone", async (_, key, getKey) => {
  expect(await getCalls(key, getKey)).toEqual(["2", "3", "Ann,1", "Bob", "Cy"]);
});

test("records match on a replacement for null, and on t.none", async () => {
  expect(await getCalls(t.text, (row) => row.email ?? "")).toEqual(["Ann,1", "Bob,Cy,2,3"]);
  expect(await getCalls(t.none, () => null)).toEqual(["Ann,Bob,Cy,1,2,3"]);
});

// Reloading a batch for each iteration would copy 300 GB.
test("an iteration over a spilled side that stops early reloads no batch", async () => {
  const rowCount = 300_000;
  const input = { input: csv(t.record({ n: t.long })), key: () => 0 };
  const job = defineJoin({
    key: t.int,
    inputs: { outer: input, inner: input },
    reduce(_key, { outer, inner }, emit) {
      let total = 0;
      for (const { n } of outer) {
        const [first] = inner;
        total += n * first.n;
      }
      emit(total, inner.toArray().length);
    },
  });
  const file = { text: `n\n2\n${"1\n".repeat(rowCount - 1)}` };
  expect((await testJob(job, { outer: file, inner: file })).parts).toEqual([[[2 * (rowCount + 1), rowCount]]]);
});
