import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT, runDefinition } from "../support/jobs.js";

const ROWS = 8000;
const numbers = Array.from({ length: ROWS }, (_, n) => n);

/** Decodes local files with `hadoop fs -text`, in local mode, which needs no daemon. */
function readWithHadoop(paths) {
  const { HADOOP_CONF_DIR: _, ...env } = process.env;
  const args = ["fs", "-text", ...paths.map((path) => `file://${path}`)];
  return execFileSync(join(ROOT, "scripts/cluster/bin/hadoop"), args, {
    env,
    stdio: "pipe",
    encoding: "utf8",
    maxBuffer: 1 << 28,
  });
}

async function writeOutput(format, pair, compress) {
  const job = `output: ${format}, reducers: 0, map: (line, emit) => emit(...(${pair})(+line))`;
  const { output, files } = await runDefinition(job, numbers.join("\n"), { compress });
  return join(output, files[0].name);
}

const createLongPair = (n) => [n, `北京😀 ${"x".repeat(n % 300)}`];

test("Hadoop reads every layout and codec that mapshard writes", async () => {
  const paths = [await writeOutput("sequenceFile(t.int, t.text)", createLongPair)];
  for (const compress of ["gzip", "deflate", "snappy"])
    for (const format of [
      "text()",
      "sequenceFile(t.int, t.text)",
      'sequenceFile(t.int, t.text, { compression: "record" })',
    ])
      paths.push(await writeOutput(format, createLongPair, compress));
  const expected = numbers.map((n) => `${createLongPair(n).join("\t")}\n`).join("");
  const text = readWithHadoop(paths);
  expect(text.length).toBe(expected.length * paths.length);
  for (const [index, path] of paths.entries())
    expect(text.startsWith(expected, index * expected.length), path).toBe(true);
});

test.each([
  ["t.long, t.double", (n) => [-n * 2 ** 33 - 1, n + 0.5], (n) => `${-n * 2 ** 33 - 1}\t${n}.5`],
  ["t.boolean, t.float", (n) => [n % 2 === 0, n + 0.25], (n) => `${n % 2 === 0}\t${n}.25`],
  ["t.none, t.bytes", () => [null, Uint8Array.of(0xde, 0xad)], () => "(null)\tde ad"],
])("Hadoop reads the Writables of %s", async (types, pair, line) => {
  const path = await writeOutput(`sequenceFile(${types})`, pair, "deflate");
  expect(readWithHadoop([path]).trimEnd().split("\n")).toEqual(numbers.map(line));
});
