// A snapshot of the debug output for one job, for review. After an intended change, run vitest with --update.
import { expect, test } from "vitest";
import { createProject, runCli } from "../support/jobs.js";

const DEFINITION = `input: csv(t.record({ shop: t.text, 'it\\'s "paid"': t.int, unread: t.text })),
  key: t.text,
  value: t.record({ total: t.long, top: t.int }),
  map: (sale, emit) => emit(sale.shop, { total: 2, top: 1 }),
  combine: { total: sum, top: max }`;

function runWithDebugSwitch(value) {
  const directory = createProject(DEFINITION, 'shop,"it\'s ""paid""",unread\nnorth,1,x\nnorth,2,y\n');
  const env = { ...process.env, MAPSHARD_DEBUG_CODEGEN: value };
  return runCli(directory, ["run", "job.ts", "in", "-o", "-", "--quiet", "--workers", "1"], { env });
}

test("MAPSHARD_DEBUG_CODEGEN=1 prints the generated code to stderr", async () => {
  const { status, stdout, stderr } = runWithDebugSwitch("1");
  expect([status, stdout]).toEqual([0, "north\t4\t1\n"]);
  // The driver and the worker print concurrently, and both compile the job's types.
  const sections = [...new Set(stderr.split(/^(?=\/\/ Generated code)/m))].sort();
  await expect(sections.join("")).toMatchFileSnapshot("generated.snap.txt");
});

test.each(["", "0", "check"])("MAPSHARD_DEBUG_CODEGEN=%s prints nothing", (value) => {
  expect(runWithDebugSwitch(value)).toEqual({ status: 0, stdout: "north\t4\t1\n", stderr: "" });
});
