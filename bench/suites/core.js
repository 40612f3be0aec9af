import { digestKeyOrderedLines, digestLines } from "../digest.js";
import { useDuckdb } from "../engines/duckdb.js";
import { useHadoop } from "../engines/hadoop.js";
import { useMapshard, useMapshardCommand, usePipeline } from "../engines/mapshard.js";
import { emptyNode, useNodeScript } from "../engines/node.js";
import { usePolars, useSpark } from "../engines/python.js";
import { employees, keyedLines, payments, prose, visits } from "../inputs/core.js";
import { getRepositoryPath } from "../paths.js";

const useAllEngines = (job) =>
  [useMapshard, usePipeline, useDuckdb, usePolars, useHadoop, useSpark, useNodeScript].map((implementation) =>
    implementation(job),
  );

function defineWorkload(name, input, digest = digestLines) {
  return { name, input, implementations: useAllEngines(name), digest };
}

export const core = [
  defineWorkload("departments", employees),
  defineWorkload("regions", payments),
  defineWorkload("words", prose),
  defineWorkload("sort", keyedLines, digestKeyOrderedLines),
  defineWorkload("sessions", visits),
  {
    name: "14-rows",
    input: () => getRepositoryPath("test/fixtures/hadoop/seeds/departments/input/emp.csv"),
    implementations: useAllEngines("departments"),
    digest: digestLines,
    startup: true,
  },
  { name: "help", implementations: [useMapshardCommand(() => ["--help"]), emptyNode], startup: true },
];
