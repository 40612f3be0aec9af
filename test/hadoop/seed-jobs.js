// Each `case.json` describes its job in prose. These tables map the descriptions to code, and an unknown one fails the test.
import { expect } from "vitest";

const SEEDS = {
  departments: {
    row: `t.record({ empId: t.int, name: t.text, position: t.text, otherId: t.int.default(-1), hireDate: t.text,
      salary: t.int, bonus: t.int.default(0), deptId: t.int })`,
    options: () => "{ header: false }",
    key: ["t.int", "row.deptId"],
    value: ["Row", "row"],
    toText: `(row) => "Employee{" + Object.entries(row).map((field) => field.join("=")).join(", ") + "}"`,
    reduce: "for (const row of values) emit(key, toText(row));",
    combine: "(_earlier, later) => toText(later)",
  },
  regions: {
    row: "t.record({ phone: t.text, addr: t.text, name: t.text, consum: t.int })",
    options: ({ map }) => `{ header: false, delimiter: " ", skip: ${map.startsWith("skip") ? 1 : 0} }`,
    key: ["t.text", "row.name"],
    value: ["Row", "row"],
    toText: `(row) => "FlowBean [" + Object.entries(row).map((field) => field.join("=")).join(", ") + "]"`,
    reduce: "emit(key, toText(values.toArray().reduce((a, b) => ({ ...b, consum: a.consum + b.consum }))));",
    combine: "{ phone: last, addr: last, name: last, consum: sum }",
  },
  products: {
    row: "t.record({ product: t.text, count: t.int })",
    options: () => '{ header: false, delimiter: " " }',
    key: ["t.text", "row.product"],
    value: ["t.int", "row.count"],
    toText: "String",
    reduce: "emit(key, values.toArray().reduce(sum));",
    combine: "sum",
  },
};

const PARTITIONERS = {
  HashPartitioner: "undefined",
  "always throws": '() => { throw new Error("called"); }',
  "abs(deptId / 10 - 1) % reducers, integer division": "(dept, _, n) => Math.abs(Math.trunc(dept / 10) - 1) % n",
  "deptId / 10 - 1": "(dept) => Math.trunc(dept / 10) - 1",
  "deptId % reducers": "(dept, _, n) => dept % n",
  "shoes is 0, hat is 1, stockings is 2, anything else 3; no modulo": 'byList(["shoes", "hat", "stockings"])',
  "shoes is 0, hat is 1, stocking (singular) is 2, anything else 3": 'byList(["shoes", "hat", "stocking"])',
  "by the value's addr: sh is 0, bj is 1, anything else 2; no modulo": 'byList(["sh", "bj"], (_, row) => row.addr)',
};

/** The job of the case called `name`, whose `case.json` describes it as `job`. */
export function generateSeedJobSource(name, job) {
  const seed = SEEDS[name.split("/")[1]];
  // Without a reducer that formats it, Hadoop writes the value with its class's toString.
  const usesToString = job.reducers === 0 || job.reduce === "identity";
  const [valueType, value] = usesToString ? ["t.text", `toText(${seed.value[1]})`] : seed.value;
  const partitioner = PARTITIONERS[job.partitioner];
  expect(partitioner, job.partitioner).toBeDefined();
  return `const Row = ${seed.row}, toText = ${seed.toText};
    export default defineJob({
      input: csv(Row, ${seed.options(job)}),
      key: ${seed.key[0]},
      value: ${valueType},
      map: (row, emit) => emit(${seed.key[1]}, ${value}),
      combine: ${job.combiner && seed.combine},
      partition: ${usesToString ? partitioner.replace("row.addr", "/addr=(\\w+)/.exec(row)[1]") : partitioner},
      reducers: ${job.reducers},
      reduce: ${usesToString ? "undefined" : `(key, values, emit) => { ${seed.reduce} }`},
    });`;
}
