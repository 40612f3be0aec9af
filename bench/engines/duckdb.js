import { existsSync, readFileSync } from "node:fs";
import { getJobPath, getRepositoryPath } from "../paths.js";

const MANIFEST = getRepositoryPath("node_modules", "@duckdb", "node-api", "package.json");

const engine = {
  name: "duckdb",
  title: "DuckDB",
  installHint: "Run `npm install`.",
  getVersion: () => (existsSync(MANIFEST) ? JSON.parse(readFileSync(MANIFEST, "utf8")).version : undefined),
};

export const useDuckdbQuery = (sql) => ({
  engine,
  getCommand: (input, output) => [process.execPath, getJobPath("duckdb", "query.js"), sql, input, output],
});

export const useDuckdb = (job) => useDuckdbQuery(readFileSync(getJobPath("duckdb", `${job}.sql`), "utf8"));

/** Runs `query` of the script `bench/jobs/duckdb/<script>.js`. */
export const useDuckdbScript = (script, query) => ({
  engine,
  getCommand: (input, output) => [process.execPath, getJobPath("duckdb", `${script}.js`), query, input, output],
});
