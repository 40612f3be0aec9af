// Random SQL-like pipelines, compared with the same queries in DuckDB.
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import * as mapshard from "mapshard";
import { expect, onTestFinished, test } from "vitest";
import { forEachSeed, TEMP_DIRECTORY } from "../../model/check.js";
import { createRandom } from "../../model/random.js";
import { evaluateCode } from "./check.js";
import { serialize } from "./model.js";
import { generateTable, writeTable } from "./tables.js";

const SQL_TYPES = { int: "INTEGER", float: "DOUBLE", text: "VARCHAR", bigint: "BIGINT", boolean: "BOOLEAN" };
const NUMERIC_KINDS = ["int", "float"];
/** For each aggregator: its SQL, the kinds of its argument, and the kind of its result if that differs. */
const AGGREGATORS = {
  sum: ["sum(?)", [...NUMERIC_KINDS, "bigint"]],
  mean: ["avg(?)", NUMERIC_KINDS, "inexact"],
  stddev: ["stddev_samp(?)", NUMERIC_KINDS, "inexact"],
  median: ["median(?::DOUBLE)", NUMERIC_KINDS, "float"],
  quantile: ["quantile_cont(?::DOUBLE, 0.25)", NUMERIC_KINDS, "float"],
  min: ["min(?)", Object.keys(SQL_TYPES)],
  max: ["max(?)", Object.keys(SQL_TYPES)],
  countDistinct: ["count(DISTINCT ?)", Object.keys(SQL_TYPES), "int"],
};
const MAX_JOIN_COUNT = 2;

/** The names have no quotes, so this also makes an SQL identifier. */
const quote = (value) => JSON.stringify(value);
const quoteAll = (names) => names.map(quote).join(", ");

function createTableSql({ columns, rows }) {
  const toLiteral = (value) =>
    value === null || value === undefined ? "NULL" : `'${String(value).replaceAll("'", "''")}'`;
  const toTuple = (row) => `(${Array.from(columns, ([name, kind]) => `${toLiteral(row[name])}::${SQL_TYPES[kind]}`)})`;
  const tuples = rows.length > 0 ? rows.map(toTuple) : [toTuple({ __proto__: null })];
  return `FROM (VALUES ${tuples}) AS source(${quoteAll([...columns.keys()])}) WHERE ${rows.length > 0}`;
}

/** A relation is `{ code, sql, columns }`. Returns one with another operator, or undefined if that does not apply. */
function generateStep(random, { code, sql, columns }, other, stepIndex) {
  // The last digits of a mean or a deviation may differ, so it is never a key or an argument.
  const names = [...columns.keys()].filter((name) => columns.get(name) !== "inexact");
  if (names.length === 0) return undefined;
  const pickNames = (maxCount) => [...new Set(random.list(random.between(1, maxCount), () => random.pick(names)))];
  const keepColumns = (list) => new Map(list.map((name) => [name, columns.get(name)]));
  // Sorting by every exact column leaves no tie that a limit could break either way.
  const order = [...new Set([...pickNames(2), ...names])].map((name) => [name, random.chance(0.5)]);
  const orderCode = quoteAll(order.map(([name, isDescending]) => `${isDescending ? "-" : ""}${name}`));
  const orderSql = `ORDER BY ${order.map(([name, isDescending]) => `${quote(name)} ${isDescending ? "DESC" : ""} NULLS LAST`)}`;
  const [keys, count] = [pickNames(2), random.scaled(1, 30)];
  const exactCode = `${code}.select(${quoteAll(names)})`;
  const exactSql = `SELECT ${quoteAll(names)} FROM (${sql})`;

  const generators = {
    filter: () => ({
      code: `${code}.filter((row) => row[${quote(keys[0])}] != null)`,
      sql: `FROM (${sql}) WHERE ${quote(keys[0])} IS NOT NULL`,
      columns,
    }),
    distinct: () => ({
      code: `${code}.select(${quoteAll(keys)}).distinct()`,
      sql: `SELECT DISTINCT ${quoteAll(keys)} FROM (${sql})`,
      columns: keepColumns(keys),
    }),
    topN: () => ({
      code: `${exactCode}.sortBy(${orderCode}).limit(${count})`,
      sql: `${exactSql} ${orderSql} LIMIT ${count}`,
      columns: keepColumns(names),
      isOrdered: true,
    }),
    top: () => ({
      code: `${exactCode}.groupBy(${quote(keys[0])}).top(${count}, ${orderCode})`,
      sql: `${exactSql} QUALIFY row_number() OVER (PARTITION BY ${quote(keys[0])} ${orderSql}) <= ${count}`,
      columns: keepColumns(names),
    }),
    union() {
      if (other.columns.entries().some(([name, kind]) => (columns.get(name) ?? kind) !== kind)) return undefined;
      return {
        code: `${code}.union(${other.code})`,
        sql: `FROM (${sql}) UNION ALL BY NAME FROM (${other.sql})`,
        columns: new Map([...columns, ...other.columns]),
      };
    },
    aggregate() {
      const groupKeys = random.chance(0.8) ? keys : [];
      const entries = Object.entries(AGGREGATORS).flatMap(([method, [template, kinds, resultKind]]) => {
        const argument = random.pick(names.filter((name) => kinds.includes(columns.get(name))));
        if (argument === undefined || random.chance(0.6)) return [];
        const [name, kind] = [`${method}${stepIndex}`, resultKind ?? columns.get(argument)];
        const cast = kind === "int" ? "::INTEGER" : "";
        const call = `agg.${method}(${quote(argument)}${method === "quantile" ? ", 0.25" : ""})`;
        return { name, kind, call, expression: `${template.replace("?", quote(argument))}${cast}` };
      });
      entries.push({ name: `count${stepIndex}`, kind: "int", call: "agg.count()", expression: "count(*)::INTEGER" });
      const groups = groupKeys.length > 0 ? `${code}.groupBy(${quoteAll(groupKeys)})` : code;
      return {
        code: `${groups}.aggregate({ ${entries.map(({ name, call }) => `${name}: ${call}`)} })`,
        sql: `SELECT ${[...groupKeys.map(quote), ...entries.map(({ name, expression }) => `${expression} AS ${name}`)]} FROM (${sql}) GROUP BY ALL`,
        columns: new Map([...keepColumns(groupKeys), ...entries.map(({ name, kind }) => [name, kind])]),
      };
    },
    join() {
      const on = pickNames(3).filter((name) => other.columns.get(name) === columns.get(name));
      if (on.length === 0 || stepIndex >= MAX_JOIN_COUNT) return undefined;
      const type = random.pick(["inner", "left", "right", "full", "semi", "anti"]);
      const strategy = type === "full" ? "merge" : random.pick(["hash", "merge"]);
      const otherNames = [...other.columns.keys()].filter((name) => on.includes(name) || !columns.has(name));
      const addedNames = type === "semi" || type === "anti" ? [] : otherNames;
      return {
        code: `${code}.join(${other.code}.select(${quoteAll(otherNames)}), ${quote(on)}, ${quote({ type, strategy })})`,
        sql: `FROM (${sql}) ${type} JOIN (SELECT ${quoteAll(otherNames)} FROM (${other.sql})) USING (${quoteAll(on)})`,
        columns: new Map([...columns, ...addedNames.map((name) => [name, other.columns.get(name)])]),
      };
    },
  };
  return generators[random.pick([...Object.keys(generators), "join", "join", "join", "aggregate"])]();
}

test("random pipelines agree with DuckDB", { timeout: 0 }, async () => {
  const instance = await DuckDBInstance.create(":memory:", { threads: "1", autoinstall_known_extensions: "false" });
  const connection = await instance.connect();
  onTestFinished(() => {
    connection.closeSync();
    instance.closeSync();
  });
  await forEachSeed(40, 0.1, async (seed) => {
    const random = createRandom(seed);
    using resources = new DisposableStack();
    const directory = mkdtempSync(join(TEMP_DIRECTORY, "mapshard.model."));
    resources.defer(() => rmSync(directory, { recursive: true }));
    const sources = [];
    for (const name of ["left", "right"]) {
      const table = generateTable(random, 80, random.pick(["untypedJsonl", "jsonl", "csv", "parquet"]));
      const code = await writeTable(mapshard, random, table, directory, name);
      sources.push({ code, sql: createTableSql(table), columns: table.columns });
    }
    let [relation] = sources;
    for (let stepIndex = 0, stepCount = random.between(1, 4); stepIndex < stepCount; stepIndex++)
      relation = generateStep(random, relation, random.pick(sources), stepIndex) ?? relation;

    const { code, sql, columns, isOrdered } = relation;
    const serializeRows = (rows) => {
      const texts = rows.map((row) =>
        serialize(Array.from(columns.keys(), (name) => (Object.hasOwn(row, name) ? row[name] : null))),
      );
      return isOrdered ? texts : texts.sort();
    };
    const rows = await evaluateCode(code, mapshard).toArray({ tmp: directory, splitSize: random.scaled(500, 10_000) });
    expect(serializeRows(rows), code).toEqual(serializeRows((await connection.runAndReadAll(sql)).getRowObjects()));
  });
});
