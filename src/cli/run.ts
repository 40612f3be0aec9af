import type { Command } from "commander";
import { bundleJobFile } from "../driver/load-job.ts";
import { hasInputPaths } from "../driver/options.ts";
import { runBundle } from "../driver/run-job.ts";
import { addClusterOptions, type ClusterFlags, parseClusterFlags } from "./cluster-flags.ts";
import { addJobArguments, addRunFlags, type JobFlags, type RunFlags, toJobOptions } from "./flags.ts";
import { runInTerminal } from "./terminal-run.ts";

export function addRunCommand(program: Command): void {
  const command = program
    .command("run")
    .description("run a job")
    .addHelpText("after", "\nExample:\n  mapshard run job.ts 'logs/*.csv' -o out --reducers 8 --memory 1g");
  addClusterOptions(addRunFlags(addJobArguments(command)));
  command.action((job: string, inputs: string[], flags: JobFlags & RunFlags & ClusterFlags) => {
    const { input, params, reducers, ...shared } = toJobOptions(inputs, parseClusterFlags(flags));
    return runInTerminal(shared, async (options) => {
      const run = hasInputPaths({ input }) ? runBundle : (await import("../dataset/dataset-module.ts")).runModule;
      return run(() => bundleJobFile(job), { ...options, input, params, reducers });
    });
  });
}
