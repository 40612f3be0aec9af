import type { Command } from "commander";
import { bundleJobFile } from "../driver/load-job.ts";
import { hasInputPaths } from "../driver/options.ts";
import { EXIT_FAILURE } from "./exit-codes.ts";
import { addInputFlags, addJobArguments, type JobFlags, toJobOptions } from "./flags.ts";

export function addExplainCommand(program: Command): void {
  const command = program
    .command("explain")
    .description("dry-run a job on a sample, show each step, and check its partitioner")
    .addHelpText("after", "\nExample:\n  mapshard explain job.ts 'logs/*.csv' --reducers 8");
  addInputFlags(addJobArguments(command))
    .option("--json", "print the explanation as JSON")
    .action(async (job: string, inputs: string[], { json, ...flags }: JobFlags & { json?: boolean }) => {
      const options = toJobOptions(inputs, flags);
      const explain = hasInputPaths(options)
        ? (await import("../driver/explain/explain-job.ts")).explainBundle
        : (await import("../dataset/dataset-module.ts")).explainModule;
      const { formatExplanation } = await import("../report/explanation.ts");
      const explanation = await explain(() => bundleJobFile(job), options);
      process.stdout.write(json ? `${JSON.stringify(explanation, null, 2)}\n` : await formatExplanation(explanation));
      if (!explanation.ok) process.exitCode = EXIT_FAILURE;
    });
}
