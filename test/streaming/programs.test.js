import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { CLI } from "../support/jobs.js";
import { createJobDirectory, runStreaming } from "./support.js";

/** Enough lines to exceed the capacity of the pipes many times. */
const LINE_COUNT = 300_000;
const NUMBERS = Array.from({ length: LINE_COUNT }, (_, n) => `${n}\n`).join("");

describe("a program that fails", () => {
  const FAILING_SCRIPT = "seq 500 >&2; printf 'bad \\033[31mrow' >&2; exit 3";

  test.each(["mapper", "combiner", "reducer"])("as the %s is reported with the tail of its standard error", (role) => {
    const files = { "in/data": NUMBERS, "fail.sh": FAILING_SCRIPT };
    const { status, stderr, directory } = runStreaming(files, "-mapper", "cat", `-${role}`, "sh fail.sh");
    const message = stderr.slice(stderr.indexOf("error:"));
    expect(status).toBe(1);
    expect(message).toContain(
      `The ${role} "sh fail.sh" exited with code 3, on ${role === "reducer" ? "part 0" : "in/data"}.`,
    );
    expect(message).toContain("  | 500\n  | bad \\u001b[31mrow");
    expect(message).not.toMatch(/\| 400\n|record:|key:/);
    expect(existsSync(join(directory, "out"))).toBe(false);
  });

  test("by a signal is reported with its name, even if it killed the process group", () => {
    expect(runStreaming("a\n", "-mapper", "sh -c 'kill -s KILL $$'").stderr).toContain("code 137 (SIGKILL)");
    expect(runStreaming("a\n", "-mapper", "sh -c 'kill -s TERM 0'").stderr).toContain("code 143 (SIGTERM)");
  });

  test("because its #! line ends in CRLF gets a hint", () => {
    const files = { "in/data": "a\n", "map.sh": "#!/bin/sh\r\ncat\r\n" };
    expect(runStreaming(files, "-files", "map.sh", "-mapper", "map.sh").stderr).toContain("CRLF");
  });

  test("by writing an unterminated line is stopped", () => {
    expect(runStreaming("a\n", "-mapper", "cat /dev/zero").stderr).toContain("wrote a line longer than 64.0 MB");
  });
});

describe("there is no deadlock", () => {
  test("when a program stops reading", () => {
    expect(runStreaming(NUMBERS, "-mapper", "head -n 2").parts).toEqual({ "part-00000": "0\t\n1\t\n" });
    expect(runStreaming(NUMBERS, "-mapper", "cat", "-reducer", "head -n 3").parts).toEqual({
      "part-00000": "0\t\n1\t\n10\t\n",
    });
  });

  test("when each program fills its output pipes before it reads", () => {
    const command = `sh -c 'seq ${LINE_COUNT}; yes reporter:status:busy | head -n 50000 >&2; cat'`;
    const { counters, stderr } = runStreaming(NUMBERS, "-mapper", command, "-reducer", command);
    expect(counters).toMatchObject({ MAP_OUTPUT_RECORDS: 2 * LINE_COUNT, REDUCE_OUTPUT_RECORDS: 3 * LINE_COUNT });
    expect(stderr).toBe("");
  });
});

test("all values of a key reach the reducer in input order, across splits and spills", () => {
  const long = `k\t${"x".repeat(1e6)}\n`;
  const input = NUMBERS.replace(/^(?=.)/gm, "k\t") + long;
  const { parts, shuffle } = runStreaming(
    input,
    "-mapper",
    "cat",
    "-reducer",
    "cat",
    "--memory",
    "90m",
    "--split-size",
    "700k",
  );
  expect(shuffle.spilledBytes).toBeGreaterThan(0);
  expect(parts["part-00000"] === input).toBe(true);
});

test("the combiner runs each time that the sort buffer is full", () => {
  const args = [
    "-mapper",
    "sed s/./&\t/",
    "-combiner",
    "sh -c 'cut -c 1 | uniq'",
    "-reducer",
    "uniq",
    "--memory",
    "90m",
  ];
  const { parts, counters } = runStreaming(NUMBERS, ...args);
  expect(parts["part-00000"]).toBe([..."0123456789"].map((digit) => `${digit}\t\n`).join(""));
  expect(counters).toMatchObject({ MAP_OUTPUT_RECORDS: LINE_COUNT, COMBINE_INPUT_RECORDS: LINE_COUNT });
  expect(counters.COMBINE_OUTPUT_RECORDS).toBe(counters.REDUCE_INPUT_RECORDS);
  expect(counters.COMBINE_OUTPUT_RECORDS).toBeGreaterThan(10);
  expect(counters.COMBINE_OUTPUT_RECORDS).toBeLessThan(1000);
});

test("a map-only job has no finding about the default partitioner", () => {
  expect(runStreaming("a\n", "-mapper", "cat", "-reducer", "NONE").findings).toEqual([]);
});

test("counters are summed, and other lines of standard error are logged", () => {
  const report = ["counter:G,n,5", "counter:G,n,-2", "counter:G,too,many,1", "status:fine"].map(
    (line) => `reporter:${line}`,
  );
  const files = { "in/a": "", "in/b": "", lines: [...report, "hello"].join("\n") };
  const { counters, stderr } = runStreaming(files, "-mapper", "sh -c 'cat lines >/dev/stderr'", "--workers", "1");
  expect(counters["G.n"]).toBe(6);
  expect(stderr).toBe("reporter:counter:G,too,many,1\nhello\n".repeat(2));
});

describe("no process outlives the job", () => {
  const BACKGROUND_SCRIPT = "trap '' TERM INT HUP; sleep 300 & echo $$ $! >pids.new; mv pids.new pids";
  const isRunning = (pid) =>
    /^[^Z]/.test(spawnSync("ps", ["-o", "stat=", "-p", pid], { encoding: "utf8" }).stdout.trim());
  const readPids = (directory) => readFileSync(join(directory, "pids"), "utf8").trim().split(" ");
  const waitForExit = (pids) => vi.waitFor(() => expect(pids.filter(isRunning)).toEqual([]), 20_000);

  test.each([
    ["SIGINT", 130],
    ["SIGKILL", null],
  ])("after %s", async (signal, status) => {
    const directory = createJobDirectory({ "in/data": "a\n", "map.sh": `${BACKGROUND_SCRIPT}; wait` });
    const args = ["streaming", "-input", "in", "-output", "out", "-mapper", "sh map.sh", "--tmp", "tmp"];
    const job = spawn(process.execPath, [CLI, ...args], { cwd: directory, stdio: "ignore" });
    const pids = await vi.waitFor(() => readPids(directory), 60_000);
    expect(pids.filter(isRunning)).toHaveLength(2);
    job.kill(signal);
    expect((await once(job, "exit"))[0]).toBe(status);
    await waitForExit(pids);
    expect(existsSync(join(directory, "out"))).toBe(false);
    if (signal === "SIGINT") expect(readdirSync(join(directory, "tmp"))).toEqual([]);
  });

  test("after a failure, even if it holds the program's pipes open", async () => {
    const { directory, stderr } = runStreaming(
      { "in/data": "a\n", "map.sh": `${BACKGROUND_SCRIPT}; exit 4` },
      "-mapper",
      "sh map.sh",
    );
    expect(stderr).toContain("code 4");
    await waitForExit(readPids(directory));
  });

  test("after success", async () => {
    const files = { "in/data": "a\n", "map.sh": `exec >/dev/null 2>&1; ${BACKGROUND_SCRIPT}` };
    const { directory, status } = runStreaming(files, "-mapper", "sh map.sh");
    expect(status).toBe(0);
    await waitForExit(readPids(directory));
  });
});

test("each task has a private directory with the shipped files and archives", () => {
  const packed = createJobDirectory({ "lib/word": "packed\n" });
  const files = {
    "in/a": "",
    "in/b": "",
    "deep/map.sh": "#!/bin/sh\nmkdir mine && cat kit/lib/word renamed; ls unshipped 2>/dev/null || true",
    "deep/word": "plain\n",
    unshipped: "",
    "kit.tgz": execFileSync("tar", ["-czf", "-", "-C", packed, "lib"]),
  };
  const { parts, stderr } = runStreaming(
    files,
    "-files",
    "deep/map.sh,deep/word#renamed",
    "-archives",
    "kit.tgz#kit",
    "-mapper",
    "map.sh",
  );
  expect(parts, stderr).toEqual({ "part-00000": "packed\t\npacked\t\nplain\t\nplain\t\n" });
});
