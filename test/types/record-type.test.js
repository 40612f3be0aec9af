import { t } from "mapshard";
import { expect, test } from "vitest";

const Sale = t.record({ shop: t.text, amount: t.int.default(0), note: t.text.optional() });

test.each([
  [Sale.pick("note", "shop", "note"), t.record({ note: t.text.optional(), shop: t.text })],
  [Sale.omit("shop", "note"), t.record({ amount: t.int.default(0) })],
  [Sale.extend({ day: t.date, shop: t.int }).omit("amount", "note"), t.record({ shop: t.int, day: t.date })],
  [Sale.desc().pick("shop"), t.record({ shop: t.text })],
])("derived record type %#", (actual, expected) => {
  expect(actual).toBe(expected);
});

test("pick, omit and extend reject invalid fields", () => {
  expect(() => Sale.pick("shpo")).toThrow(/pick\(\) names the field "shpo".*"shop", "amount", "note"/s);
  expect(() => Sale.omit("shpo")).toThrow('omit() names the field "shpo"');
  expect(() => Sale.extend({ day: "date" })).toThrow("Field day of t.record must be a type");
  expect(() => Sale.extend(Sale)).toThrow("takes an object of fields");
});
