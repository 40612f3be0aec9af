// Usage: functions.js QUERY INPUT OUTPUT
import { DuckDBInstance, DuckDBScalarFunction, INTEGER, LIST, VARCHAR } from "@duckdb/node-api";
import { countConversions, getClient, getFingerprint } from "../user-functions.ts";

const ACTIONS = ["view", "cart", "purchase", "remove"];

const readCsv = (columns) => `read_csv($input, auto_detect = false, header = true, columns = {${columns}})`;

const queries = {
  agents: {
    types: [VARCHAR, VARCHAR],
    call: getClient,
    sql: `SELECT user_function(agent) AS client, count(*) AS requests, sum(bytes) AS bytes
      FROM ${readCsv("path: 'VARCHAR', bytes: 'INTEGER', agent: 'VARCHAR'")} GROUP BY ALL`,
  },
  deduplicate: {
    types: [VARCHAR, VARCHAR],
    call: getFingerprint,
    sql: `SELECT user_function(text) AS fingerprint, min(id) AS id, count(*) AS copies
      FROM ${readCsv("id: 'INTEGER', text: 'VARCHAR'")} GROUP BY ALL`,
  },
  // A list of packed integers reaches JavaScript several times faster than a list of structs.
  funnel: {
    types: [LIST(INTEGER), INTEGER],
    call: ({ items }) => countConversions(items.map((packed) => ({ time: packed >> 2, action: ACTIONS[packed & 3] }))),
    sql: `SELECT user, user_function(list_sort(list(4 * time + enum_code(action)))) AS conversions
      FROM ${readCsv(`user: 'VARCHAR', time: 'INTEGER', action: $$ENUM('${ACTIONS.join("', '")}')$$`)} GROUP BY user`,
  },
};

const [query, input, output] = process.argv.slice(2);
const { types, call, sql } = queries[query];
const connection = await (await DuckDBInstance.create()).connect();
connection.registerScalarFunction(
  DuckDBScalarFunction.create({
    name: "user_function",
    parameterTypes: [types[0]],
    returnType: types[1],
    mainFunction(_, chunk, results) {
      const values = chunk.getColumnVector(0);
      for (let row = 0, { rowCount } = chunk; row < rowCount; row++) results.setItem(row, call(values.getItem(row)));
      results.flush();
    },
  }),
);
await connection.run(`COPY (${sql}) TO $output (FORMAT csv)`, { input, output });
