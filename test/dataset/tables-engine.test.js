import { expect, test } from "vitest";
import { RemoteFileCommitter } from "../../src/driver/single-file-committers.ts";
import { jsonl } from "../../src/formats/jsonl/jsonl.ts";
import { assertDistinctDirectories } from "../../src/partitioners/dynamic-partitions.ts";
import { FileSystemRegistry } from "../../src/storage/file-system-registry.ts";
import { readFileBytes } from "../../src/storage/file-utils.ts";
import { createTempDirectory } from "../support/jobs.js";

test("a single file on another file system is uploaded, and replaced only if that is safe", async () => {
  const fileSystems = new FileSystemRegistry();
  const output = "memory://host/data/a.jsonl";
  async function commitParts(contents, options) {
    const defaults = { format: jsonl(), protectedPaths: [], scratchDirectory: createTempDirectory() };
    const committer = new RemoteFileCommitter(output, { ...defaults, ...options }, fileSystems);
    await committer.setupJob();
    const files = contents.map((_, index) => ({ name: `part-m-0000${index}`, records: 1 }));
    for (const [index, { name }] of files.entries()) committer.createFile(name).write(Buffer.from(contents[index]));
    committer.setFiles(files);
    await committer.commitJob();
  }

  await commitParts(["1\n"]);
  await expect(commitParts(["2\n"])).rejects.toThrow("already exists");
  const protectedPaths = ["memory://alias/data/a.jsonl"];
  await expect(commitParts(["2\n"], { overwrite: true, protectedPaths })).rejects.toThrow("is an input");
  await commitParts(["2\n", "3\n"], { overwrite: true });
  expect(String(await readFileBytes(fileSystems, output))).toBe("2\n3\n");
  const entries = await (await fileSystems.get(output)).list("memory://host/data");
  expect(entries.map(({ path }) => path)).toEqual([output]);
});

test("outer directories that differ only in case are rejected where the file system would merge them", () => {
  const fileNames = ["city=Rome/day=1/part-r-00000", "city=ROME/day=2/part-r-00000"];
  expect(() => assertDistinctDirectories(fileNames, true)).toThrow("city=Rome and city=ROME differ only in case");
  expect(() => assertDistinctDirectories(fileNames, false)).not.toThrow();
});
