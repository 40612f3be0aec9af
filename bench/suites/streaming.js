import { availableParallelism } from "node:os";
import { digestLines } from "../digest.js";
import { useHadoopStreaming } from "../engines/hadoop.js";
import { useMapshardCommand } from "../engines/mapshard.js";
import { useShellPipeline } from "../engines/pipeline.js";
import { prose } from "../inputs/core.js";
import { getJobPath } from "../paths.js";

// -E ignores PYTHONUNBUFFERED, which would cause a system call per line.
const getPythonCommand = (script) => `python3 -E '${getJobPath("streaming", `${script}.py`)}'`;
const getAwkCommand = (script) => `awk -f '${getJobPath("streaming", `${script}.awk`)}'`;

/** Hadoop and mapshard receive identical arguments. */
function defineWordCount(name, { mapper, combiner, reducer }) {
  const getArgs = (input, output) => [
    ...["-input", input, "-output", output, "-mapper", mapper, "-reducer", reducer],
    ...(combiner ? ["-combiner", combiner] : []),
    ...["-numReduceTasks", String(availableParallelism())],
  ];
  const implementations = [
    useMapshardCommand((input, output) => ["streaming", ...getArgs(input, output), "--quiet"]),
    useHadoopStreaming(getArgs),
    ...(combiner || reducer === "aggregate" ? [] : [useShellPipeline(mapper, reducer)]),
  ];
  return { name, input: prose, implementations, digest: digestLines };
}

export const streaming = [
  defineWordCount("python", { mapper: getPythonCommand("words"), reducer: getPythonCommand("sum") }),
  defineWordCount("awk", { mapper: getAwkCommand("words"), reducer: getAwkCommand("sum") }),
  defineWordCount("awk-combined", {
    mapper: getAwkCommand("words"),
    combiner: getAwkCommand("sum"),
    reducer: getAwkCommand("sum"),
  }),
  defineWordCount("aggregate", { mapper: getAwkCommand("aggregate"), reducer: "aggregate" }),
];
