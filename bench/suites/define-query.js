import { useDuckdb } from "../engines/duckdb.js";
import { usePipeline } from "../engines/mapshard.js";
import { usePolars } from "../engines/python.js";
import { createTableDigest } from "../table-digest.js";

/**
 * Defines a workload whose implementations are, under bench/jobs, `dataset/SUITE/QUERY.ts`, `duckdb/SUITE/QUERY.sql` and
 * the function `run_QUERY` of `polars/SUITE.py`. Each writes CSV with a header. `floatColumns` are compared approximately.
 */
export function defineQuery(suite, query, { floatColumns = [], implementations, ...workload }) {
  return {
    name: `${suite}-${query}`,
    implementations: implementations ?? [
      usePipeline(`${suite}/${query}`),
      useDuckdb(`${suite}/${query}`),
      usePolars(query, suite),
    ],
    digest: createTableDigest(floatColumns),
    ...workload,
  };
}
