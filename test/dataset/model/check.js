// Builds a random DAG of datasets, and runs each node with its own random configuration. The model applies the node's
// operator to the rows that its inputs returned. So a node fails if it is wrong, but also if an input's rows or their
// unspecified order change with the configuration, or with what is downstream.
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { TEMP_DIRECTORY } from "../../model/check.js";
import { ANY_ORDER, ModelDataset, modelAggregators, SUBSEQUENCE, serialize } from "./model.js";
import { generateOperator } from "./operators.js";
import { generateTable, writeTable } from "./tables.js";

const MAX_RESULT_ROW_COUNT = 2000;

/** Evaluates `code`, in which each field of `scope` is a variable. */
export function evaluateCode(code, scope) {
  return new Function(...Object.keys(scope), `"use strict"; return ${code};`)(...Object.values(scope));
}

function compareWithModel(rows, { rows: modelRows, comparison, omitsNulls }) {
  const omitNulls = (row) => Object.fromEntries(Object.entries(row).filter(([, value]) => value !== null));
  const [actual, expected] = [rows, modelRows].map((list) =>
    list.map((row) => serialize(omitsNulls ? omitNulls(row) : row)),
  );
  if (comparison === ANY_ORDER) expect(actual.sort()).toEqual(expected.sort());
  else if (comparison === SUBSEQUENCE) {
    let matchCount = 0;
    for (const row of expected) if (row === actual[matchCount]) matchCount++;
    expect(actual.slice(matchCount)).toEqual([]);
  } else expect(actual).toEqual(expected);
}

/**
 * Checks one random pipeline, and returns the kinds of its operators.
 * `configure(isLast)` returns the options of the next action; `isLast` is true for the second run of the last node.
 */
export async function checkPipeline(mapshard, random, configure, maxRowCount) {
  using resources = new DisposableStack();
  const directory = mkdtempSync(join(TEMP_DIRECTORY, "mapshard.model."));
  resources.defer(() => rmSync(directory, { recursive: true }));
  const createOptions = (isLast = false) => ({
    tmp: directory,
    maxBadRecords: Infinity,
    onLog() {},
    ...configure(isLast),
  });
  const scope = { ...mapshard, arrays: {} };
  const modelScope = { ...mapshard, agg: modelAggregators, options: undefined };
  const nodes = [];
  const script = [];

  async function addNode({ kind, code, columns }, model) {
    const name = `node${nodes.length}`;
    script.push(`const ${name} = ${code}; // ${model.rows.length} rows`);
    scope[name] = await evaluateCode(code, { ...scope, options: kind === "cache" && createOptions() });
    if (kind === "cache") resources.use(scope[name]);
    const rows = await scope[name].toArray(createOptions());
    compareWithModel(rows, model);
    modelScope[name] = new ModelDataset(rows);
    // A callback cannot tell an absent `constructor` from the inherited one.
    const isUsable = ([column]) => column !== "constructor" || rows.every((row) => Object.hasOwn(row, column));
    const usableColumns = new Map([...columns].filter(isUsable));
    nodes.push({ kind, name, columns, isUsable: usableColumns.size === columns.size });
  }

  let nameCount = 0;
  const pickNode = () => random.pick(nodes.filter(({ isUsable }) => isUsable));
  const context = { random, pickNode, createName: () => `column${nameCount++}` };
  try {
    for (let count = random.between(1, 2); count > 0; count--) {
      const table = generateTable(random, maxRowCount);
      scope.arrays[`table${count}`] = table.rows;
      const code = await writeTable(mapshard, random, table, directory, `table${count}`);
      await addNode({ kind: table.format, code, columns: table.columns }, new ModelDataset(table.rows));
    }
    for (const nodeCount = nodes.length + random.between(2, 7); nodes.length < nodeCount;) {
      const operator = generateOperator(
        context,
        nodes.at(-1).isUsable && random.chance(0.85) ? nodes.at(-1) : pickNode(),
      );
      const model = operator && (await evaluateCode(operator.code, modelScope));
      if (model?.rows.length <= MAX_RESULT_ROW_COUNT) await addNode(operator, model);
    }
    const { name } = nodes.at(-1);
    const serializeRows = (rows) => rows.map((row) => serialize(row, { isExact: true }));
    script.push("// The last node, again");
    expect(serializeRows(await scope[name].toArray(createOptions(true)))).toEqual(serializeRows(modelScope[name].rows));

    expect(await scope[name].count(createOptions())).toBe(modelScope[name].rows.length);
  } catch (error) {
    // The error of a join whose columns have no kind of value in common is intended.
    if (!error.message.startsWith("join can match no rows")) {
      error.message += `\n${script.join("\n")}`;
      throw error;
    }
  }
  return nodes.map(({ kind }) => kind);
}
