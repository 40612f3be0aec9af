import { createRequire } from "node:module";
import { styleText } from "node:util";
import { Command, CommanderError } from "commander";
import { ENGINE_PATH } from "../bundler/job-script.ts";
import { createJobError, MapshardError } from "../util/errors.ts";
import { addBuiltInCommands } from "./builtin.ts";
import { addCatCommand } from "./cat.ts";
import { CLUSTER_HELP_GROUP } from "./cluster-flags.ts";
import { EXIT_FAILURE, EXIT_USAGE } from "./exit-codes.ts";
import { addExplainCommand } from "./explain.ts";
import { addInitCommand } from "./init.ts";
import { addReportCommand } from "./report.ts";
import { addRunCommand } from "./run.ts";
import { addStreamingCommand } from "./streaming.ts";
import { addConvertCommand, addDescribeCommand } from "./table-commands.ts";

export async function main(): Promise<void> {
  const program = new Command("mapshard")
    .description("MapReduce for TypeScript")
    .version(createRequire(ENGINE_PATH)("../package.json").version)
    .optionsGroup(CLUSTER_HELP_GROUP)
    .option("--webhdfs <url>", "the NameNode's HTTP address, for hdfs:// paths (default: from HADOOP_CONF_DIR)")
    // Workers inherit the environment.
    .on("option:webhdfs", (url) => Object.assign(process.env, { MAPSHARD_WEBHDFS: url }))
    .exitOverride()
    .showHelpAfterError("Add --help for usage.")
    .addHelpText("after", "\nExample:\n  mapshard run job.ts data/*.csv -o out");
  addRunCommand(program);
  addExplainCommand(program);
  addReportCommand(program);
  addCatCommand(program);
  addDescribeCommand(program);
  addConvertCommand(program);
  addBuiltInCommands(program);
  addInitCommand(program);
  addStreamingCommand(program);

  // Only the first failure is printed.
  let exitCode: number | undefined;
  const reportFailure = (error: unknown) => {
    exitCode ??= printFailure(error);
    process.exitCode = exitCode;
  };
  // A reader such as `head` may close the pipe early, and an error on stderr cannot be reported.
  process.stderr.on("error", () => {});
  process.stdout.on("error", ({ code, message }: NodeJS.ErrnoException) => {
    if (code !== "EPIPE") reportFailure(createJobError(`Cannot write to standard output: ${message}.`));
  });
  await program.parseAsync().catch(reportFailure);
  // The job's top level also ran on this thread, and its timers or sockets would prevent the process from exiting.
  setInterval(() => process.stdout.writableLength + process.stderr.writableLength === 0 && process.exit(), 50).unref();
}

/** Returns the exit code. */
function printFailure(error: unknown): number {
  // Commander has already printed its message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT_USAGE;
  const label = styleText("red", "error:", { stream: process.stderr });
  const isKnown = error instanceof MapshardError;
  process.stderr.write(`${label} ${isKnown ? error.message : ((error as Error).stack ?? error)}\n`);
  return isKnown && error.details.kind === "usage" ? EXIT_USAGE : EXIT_FAILURE;
}
