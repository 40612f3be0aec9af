// The container's side of the Hadoop backend: a `ClusterTransport` over Hadoop Pipes.

import { readFileSync } from "node:fs";
import { HdfsFileSystem, type HdfsOptions } from "../../storage/hdfs/hdfs-file-system.ts";
import { type Failure, MapshardError } from "../../util/errors.ts";
import type { ClusterTransport } from "../backend.ts";
import { runContainer } from "../container.ts";
import { FAILURE_DIRECTORY_PROPERTY, getMemoryBudgetBytes, WEBHDFS_PROPERTY } from "./job-configuration.ts";
import { REPORTED_FAILURE_EXIT_CODE } from "./launcher.ts";
import { findCombinedSplits, LOCALITY_HINTS_FILE } from "./locality.ts";
import { type PipesTask, servePipes } from "./pipes.ts";

const COUNTER_GROUP = "mapshard";

/** The entry point of the process that Hadoop starts for each task attempt. */
export function runHadoopContainer(): Promise<never> {
  return runPipesAttempt((task, hdfs) =>
    runContainer({
      assignment: getAssignment(task),
      memoryBytes: getMemoryBudgetBytes(Number(task.properties[`mapreduce.${task.command.kind}.memory.mb`])),
      fileSystemOptions: { hdfs },
      attemptDirectory: task.properties["mapreduce.task.output.dir"]!,
    }),
  );
}

function getAssignment({
  command,
  properties,
  setProgress,
  incrementCounter,
}: PipesTask): ClusterTransport["assignment"] {
  if (command.kind === "reduce") return { kind: "reduce", reduceTaskIndex: command.partition, blocks: command.records };
  const attemptIndex = Number(properties["mapreduce.task.attempt.id"]!.split("_").at(-1));
  return {
    kind: "map",
    combinedSplitIndexes: findCombinedSplits(JSON.parse(readFileSync(LOCALITY_HINTS_FILE, "utf8")), command.split),
    isLastAttempt: attemptIndex + 1 >= Number(properties["mapreduce.map.maxattempts"]),
    sendBlock: command.emit,
    setProgress,
    incrementCounter: (name, amount) => incrementCounter(COUNTER_GROUP, name, amount),
  };
}

/** Calls `run` as a Pipes task, with the options to access HDFS as the job's user, and then exits the process. */
export async function runPipesAttempt(run: (task: PipesTask, hdfs: HdfsOptions) => Promise<void>): Promise<never> {
  let isFailureReported = false;
  try {
    await servePipes(async (task) => {
      const { properties } = task;
      const hdfs = { properties, user: properties["mapreduce.job.user.name"], webhdfs: properties[WEBHDFS_PROPERTY] };
      try {
        await run(task, hdfs);
      } catch (error) {
        // Hadoop reports only that the connection closed, so the client reads the cause from HDFS.
        const failure: Failure =
          error instanceof MapshardError ? error.details : { kind: "job", reason: String(error) };
        const url = `${properties[FAILURE_DIRECTORY_PROPERTY]}/${properties["mapreduce.task.attempt.id"]}`;
        await new HdfsFileSystem(hdfs).write(url, Buffer.from(JSON.stringify(failure)));
        isFailureReported = true;
        throw error;
      }
    });
  } catch (error) {
    console.error(error);
    process.exit(isFailureReported ? REPORTED_FAILURE_EXIT_CODE : 1);
  }
  process.exit(0);
}
