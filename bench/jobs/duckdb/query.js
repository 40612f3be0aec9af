import { DuckDBInstance } from "@duckdb/node-api";

const [sql, input, output] = process.argv.slice(2);
const connection = await (await DuckDBInstance.create()).connect();
await connection.run(sql, { input, output });
