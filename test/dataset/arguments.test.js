import { Dataset, t } from "mapshard";
import { expect, test } from "vitest";

const rows = Dataset.from([{ id: 1 }]);

test.each([
  ["a type in place of a format", () => Dataset.read("a.csv", t.record({ id: t.int })), /not a type.*csv\(Record\)/s],
  ["an array of columns", () => rows.groupBy(["id"]), /groupBy\(\.\.\.names\)/],
  ["a sort without a key", () => rows.sortBy(), /\(row\) => row/],
  ["a join type in place of options", () => rows.join(rows, "id", "left"), /\{ type: "left" \}/],
])("the error for %s shows the correct call", (_name, call, expectedMessage) => {
  expect(call).toThrow(expectedMessage);
});
