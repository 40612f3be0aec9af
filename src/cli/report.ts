import type { Command } from "commander";
import { STANDARD_STREAM } from "../storage/file-system.ts";
import { escapeControlCharacters } from "../util/formatting.ts";

export function addReportCommand(program: Command): void {
  program
    .command("report")
    .description("render a finished job's metrics as one self-contained HTML page")
    .argument("<directory>", "a job's output directory")
    .option(
      "-o, --output <file>",
      "the file to write, or - for standard output; only an earlier report is overwritten",
      "report.html",
    )
    .addHelpText("after", "\nExample:\n  mapshard report out -o report.html")
    .action(async (directory: string, { output }: { output: string }) => {
      const { readSavedJob } = await import("../report/saved-job.ts");
      const { renderPage } = await import("../report/html/page.ts");
      const { openReport } = await import("../report/report-file.ts");
      const job = await readSavedJob(directory);
      if (output === STANDARD_STREAM) return void process.stdout.write(renderPage(job));
      await (await openReport(output)).write(job);
      process.stderr.write(`Wrote ${escapeControlCharacters(output)}\n`);
    });
}
