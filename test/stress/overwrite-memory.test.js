import { expect, test } from "vitest";
import { runBounded } from "../support/bounded.js";
import { createJobSource, createTempDirectory } from "../support/jobs.js";

test("checking 50,000 inputs against the output that is overwritten stays within the budget", () => {
  const inputs = Array.from({ length: 50_000 }, (_, index) => [`in/${index}`, `${index % 100}\n`]);
  const cwd = createTempDirectory({
    "job.ts": createJobSource(
      "export default defineJob({ key: t.text, value: t.int, map: (line, emit) => emit(line, 1) });",
    ),
    "out/part-r-00000": "",
    ...Object.fromEntries(inputs),
  });
  expect(runBounded(160, ["run", "job.ts", "in", "--workers", "2", "--overwrite"], cwd).input.files).toBe(50_000);
});
