import { readdirSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { Dataset } from "mapshard";
import { describe, expect, test } from "vitest";
import { attributeCpuTime } from "../../src/driver/profile/attribution.ts";
import { mergeProfiles } from "../../src/driver/profile/cpu-profile.ts";
import { createProject, createTempDirectory, generateLines, readJson, runCli, runDefinition } from "../support/jobs.js";

/** One thread's profile as V8 serializes it, with one sample for each stack of `name@url` frames. */
function createThreadProfile(stacks, cpuMicroseconds) {
  const nodes = [{ id: 1, frame: "(root)@", children: [] }];
  const addChild = (parent, frame) => {
    parent.children.push(nodes.push({ id: nodes.length + 1, frame, children: [] }));
    return nodes.at(-1);
  };
  const samples = stacks.map((stack) => stack.reduce(addChild, nodes[0]).id);
  const serializeNode = ({ id, frame, children }) => {
    const [name, url] = frame.split("@");
    const position = `"lineNumber":0,"columnNumber":0,"scriptId":${url ? 7 : 0}`;
    return `{"id":${id},"callFrame":{"functionName":"${name}",${position},"url":"${url}"},"children":[${children}]}`;
  };
  return { json: `{"nodes":[${nodes.map(serializeNode)}],"samples":[${samples}]}`, cpuMicroseconds };
}

const summarize = (threads, processSeconds) =>
  attributeCpuTime(
    mergeProfiles(threads, (frame) => frame),
    processSeconds,
  );

describe("attribution", () => {
  const LOOP = ["@mapshard:tasks/map-compiler.ts", "mapBatch@mapshard:generated"];
  const MAP = ["mapRecords@mapshard:tasks/split-mapper.ts", "map@file:///job.ts"];
  const CODEC = "copy@mapshard:types/strings.ts";

  test.each([
    ["reading", [...LOOP, CODEC]],
    ["userCode", [...LOOP, "profile_map@mapshard:generated", "split@"]],
    ["operators", [...LOOP, "profile_operators@mapshard:generated"]],
    ["shuffle", [...LOOP, "profile_shuffle@mapshard:generated", CODEC]],
    ["userCode", [...MAP, 'RegExp: "\\d+@']],
    ["userCode", [...MAP, "parse@file:///node_modules/parser/index.js"]],
    ["shuffle", [...MAP, "emit@mapshard:generated", CODEC]],
    ["shuffle", ["spill@mapshard:tasks/map-output-collector.ts", "add@mapshard:shuffle/run-writer.ts"]],
    ["writing", [...MAP, "emit@mapshard:tasks/output-writer.ts", "deflate@mapshard:io/compression/zlib.ts"]],
    ["reading", ["fill@mapshard:formats/csv/reader.ts", "inflate@file:///node_modules/codec/index.js"]],
    ["other", ["mapSplit@mapshard:tasks/split-mapper.ts", "parseFunction@mapshard:planner/analysis/syntax.ts"]],
    ["garbageCollection", ["(garbage collector)@"]],
    ["other", ["build@file:///node_modules/esbuild/main.js"]],
  ])("counts as %s the stack %j", (category, stack) => {
    expect(summarize([createThreadProfile([stack], 1e6)], 1).seconds[category]).toBe(1);
  });

  test("divides each thread's CPU time among its running samples, and adds the other threads' time", () => {
    const blocked = [["(idle)@"], [...MAP, "waitWhileEqual@/dist/core.chunk.cjs"], [...MAP, "spawn@"]];
    const threads = [createThreadProfile([MAP, LOOP, ...blocked], 2e6), createThreadProfile([MAP], 3e6)];
    expect(summarize(threads, 5.5)).toMatchObject({
      seconds: { userCode: 4, reading: 1, other: 0, backgroundThreads: 0.5 },
      functions: [{ name: "map", line: 1, seconds: 4 }],
    });
  });
});

describe("a real run", () => {
  const findFrames = (path, name) =>
    readJson(path)
      .nodes.map(({ callFrame }) => callFrame)
      .filter(({ functionName }) => functionName === name);

  test("attributes the time of both workers to the source lines of a job's functions", async () => {
    const job = `function compute(count: number) { let sum = 0; for (let i = 0; i < count; i++) sum = (sum * 31 + i) % 1009; return sum; }
      export default defineJob({ key: t.text, value: t.int, reducers: 1,
        map: (line, emit) => emit(line, compute(2e5) + line.search(/"\\d+\\.x/)) });`;
    const path = join(createTempDirectory(), "run.cpuprofile");
    let log = "";
    const options = { profile: path, splitSize: 100, onLog: (text) => (log += text) };
    const { profile, output } = await runDefinition(job, generateLines(200, String), options);
    const file = join(output, "../job.ts");
    expect(profile.functions[0]).toMatchObject({ name: "compute", file, line: 2 });
    expect(log).toMatch(/^CPU time: .*user code\n.* {4}compute \(.*job.ts:2:\d+\)\n.*Saved .*run.cpuprofile/s);
    expect(findFrames(path, "compute")[0]).toMatchObject({ url: pathToFileURL(file).href, lineNumber: 1 });
  });

  test("separates a map that is inlined in the fused loop from the reader, and leaves the output as it is", () => {
    const job = `input: csv(t.record({ word: t.text })), key: t.text, value: t.int, combine: sum,
      map: (row, emit) => { if (row.word !== "b") emit(row.word, row.word.repeat(2999).split("").reverse().length); }`;
    const directory = createProject(job, `word\n${"a\nb\n".repeat(10_000)}`);
    const { stdout, stderr } = runCli(directory, ["run", "job.ts", "in", "-o", "-", "--profile", "--quiet"]);
    expect(stdout).toBe("a\t29990000\n");
    expect(stderr).toMatch(/user code\n.* {4}map, inlined in the fused loop\n/);
    expect(readdirSync(directory).filter((name) => /^mapshard-.*\.cpuprofile$/.test(name))).toHaveLength(1);
  });

  test("profiles a Dataset's callback on the calling thread", async () => {
    const path = join(createTempDirectory(), "run.cpuprofile");
    const rows = Dataset.from([1, 2, 3]).map(function repeat(row) {
      return Array.from({ length: 1e6 }).fill(row).length;
    });
    expect(await rows.toArray({ profile: path, onLog() {} })).toEqual([1e6, 1e6, 1e6]);
    expect(findFrames(path, "repeat")[0].url).toBe(import.meta.url);
  });

  test.each([
    [{ profile: "sales.csv" }, 'must end in .cpuprofile, but is "sales.csv"'],
    [{ profile: "absent/run.cpuprofile" }, "Cannot write the profile absent/run.cpuprofile"],
    [{ profile: true, runner: "hadoop" }, "measures only local tasks"],
  ])("rejects %j", async (options, message) => {
    await expect(Dataset.from([1]).count(options)).rejects.toThrow(message);
  });
});
