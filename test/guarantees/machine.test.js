// The default memory and temporary directory, with simulated container limits and file systems.
import { accessSync, statfsSync } from "node:fs";
import { afterEach, expect, test, vi } from "vitest";
import { getDefaultTempDirectory } from "../../src/driver/machine-defaults.ts";
import { runDefinition } from "../support/jobs.js";

vi.mock("node:fs", { spy: true });

afterEach(() => {
  vi.resetAllMocks();
  vi.unstubAllEnvs();
});

const MB = 2 ** 20;

function runInContainer(megabytes) {
  const preload = `process.constrainedMemory=()=>${megabytes * MB}`;
  vi.stubEnv("NODE_OPTIONS", `--import data:text/javascript,${preload}`);
  return runDefinition("reducers: 0, map() {}", "a", { workers: 8 });
}

test.each([
  [640, 160],
  [256, 128],
  [128, 96],
])("a container of %im gets a budget of %im, and a note on its worker count", async (limit, budget) => {
  const { memory, workers, notes } = await runInContainer(limit);
  expect(memory).toBe(budget * MB);
  expect(notes).toEqual([expect.stringMatching(`enough for ${workers} workers?, not 8`)]);
});

test("a container that is too small for one worker is rejected", async () => {
  await expect(runInContainer(100)).rejects.toThrow("memory is too little");
});

test.skipIf(process.platform === "win32").each([
  ["/tmp", "/tmp", {}],
  ["/tmp", "/var/tmp", { inMemory: ["/tmp"] }],
  ["/tmp", "/tmp", { inMemory: ["/tmp", "/var/tmp"] }],
  ["/tmp", "/tmp", { inMemory: ["/tmp"], readOnly: "/var/tmp" }],
  ["/chosen", "/chosen", { inMemory: ["/chosen"] }],
])("with TMPDIR=%s, spill files go to %s, given %j", (systemDirectory, expected, { inMemory = [], readOnly }) => {
  vi.stubEnv("TMPDIR", systemDirectory);
  statfsSync.mockImplementation((directory) => ({ type: inMemory.includes(directory) ? 0x01021994 : 0xef53 }));
  accessSync.mockImplementation((directory) => {
    if (directory === readOnly) throw new Error("EROFS");
  });
  expect(getDefaultTempDirectory()).toBe(expected);
});
