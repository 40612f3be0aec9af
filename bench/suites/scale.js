import { digestKeyOrderedLines, digestLines } from "../digest.js";
import { useDuckdb } from "../engines/duckdb.js";
import { useMapshard } from "../engines/mapshard.js";
import { keyedLines, payments } from "../inputs/core.js";

/** Defines a workload at 1 and 10 times its scale, both with `--memory 256m`. DuckDB has no memory limit. */
function defineAtBothScales(name, input, digest) {
  const implementations = [useMapshard(name, { flags: ["--memory", "256m"] }), useDuckdb(name)];
  const inputAtScale10 = (options) => input({ ...options, scale: 10 * options.scale });
  return [
    { name, input, implementations, digest },
    { name: `${name}-x10`, input: inputAtScale10, implementations, digest, baseline: name },
  ];
}

export const scale = [
  ...defineAtBothScales("sort", keyedLines, digestKeyOrderedLines),
  ...defineAtBothScales("regions", payments, digestLines),
];
