// The contract of `FileSystem` and `OutputCommitter`, which the local and the memory implementations must both meet.
import { describe, expect, test } from "vitest";
import { FileOutputCommitter, TaskAttemptOutput } from "../../src/storage/file-output-committer.ts";
import { FileSystemRegistry } from "../../src/storage/file-system-registry.ts";
import { copyTree, readFileBytes } from "../../src/storage/file-utils.ts";
import { HdfsFileSystem } from "../../src/storage/hdfs/hdfs-file-system.ts";
import { localFileSystem } from "../../src/storage/local/local-file-system.ts";
import { MemoryFileSystem } from "../../src/storage/memory/memory-file-system.ts";
import { createTempDirectory, readFiles } from "../support/jobs.js";

/** Returns the text of each file below `directory`, by relative path. */
async function readTree(fileSystem, directory, prefix = "") {
  const files = {};
  for (const { path, kind } of await fileSystem.list(directory)) {
    const name = prefix + path.slice(directory.length + 1);
    if (kind === "file") files[name] = String(await readFileBytes(fileSystem, path));
    else Object.assign(files, await readTree(fileSystem, path, `${name}/`));
  }
  return files;
}

describe.each([
  ["local", createTempDirectory],
  ["memory", () => "memory:///root"],
])("the %s file system", (_name, createRoot) => {
  async function setUp(files = {}) {
    const root = createRoot();
    const fileSystem = new FileSystemRegistry().getStaging(root);
    await fileSystem.makeDirectory(root);
    for (const [name, text] of Object.entries(files)) await fileSystem.write(`${root}/${name}`, Buffer.from(text));

    /** Runs an attempt that writes `texts` by name, and returns its commit message. */
    const runAttempt = ({ stagingDirectory }, attemptId, texts) => {
      const output = new TaskAttemptOutput(fileSystem, stagingDirectory, attemptId);
      for (const [name, text] of Object.entries(texts)) output.createFile(name).write(Buffer.from(text));
      return output.getCommitMessage();
    };
    const createCommitter = (options) =>
      fileSystem.createCommitter(`${root}/out`, { overwrite: false, protectedPaths: [], ...options });
    return { root, fileSystem, runAttempt, createCommitter, readRoot: () => readTree(fileSystem, root) };
  }

  test("write creates parents, and replaces a longer file", async () => {
    const { root, fileSystem, readRoot } = await setUp({ "a/b/file": "a longer text", empty: "" });
    const open = async function* () {
      yield* [Buffer.from("in "), Buffer.from("chunks")];
    };
    await fileSystem.write(`${root}/a/b/file`, { size: 9, open });
    expect(await readRoot()).toEqual({ "a/b/file": "in chunks", empty: "" });
    expect(await fileSystem.stat(`${root}/a/b/file`)).toMatchObject({ kind: "file", size: 9 });
    expect(await fileSystem.stat(`${root}/a`)).toMatchObject({ kind: "directory" });
    expect(await fileSystem.stat(`${root}/absent`)).toBeUndefined();
  });

  test("rename and remove apply to a tree, and not to a sibling with a longer name", async () => {
    const { root, fileSystem, readRoot } = await setUp({ "a/b/1": "1", "a/2": "2", "ab/3": "3", "new/ab": "4" });
    await fileSystem.rename(`${root}/a`, `${root}/new/parent/a`);
    expect(await readRoot()).toEqual({ "new/parent/a/b/1": "1", "new/parent/a/2": "2", "ab/3": "3", "new/ab": "4" });
    for (const name of ["new/parent", "ab/3", "absent"]) await fileSystem.remove(`${root}/${name}`);
    expect(await readRoot()).toEqual({ "new/ab": "4" });
  });

  test("a missing path is an error that names it", async () => {
    const { root, fileSystem } = await setUp();
    await expect(fileSystem.open(`${root}/absent`)).rejects.toThrow("absent: it does not exist");
    await expect(fileSystem.list(`${root}/absent`)).rejects.toThrow("absent: it does not exist");
  });

  test("createFile at a position keeps the other ranges, and truncated bytes do not reappear", async () => {
    const { root, fileSystem, readRoot } = await setUp();
    fileSystem.createFile(`${root}/file`, 3).write(Buffer.from("defgh"));
    fileSystem.createFile(`${root}/file`, 0).write(Buffer.from("abc"));
    fileSystem.truncate(`${root}/file`, 4);
    fileSystem.createFile(`${root}/file`, 6).write(Buffer.from("!"));
    expect(await readRoot()).toEqual({ file: "abcd\0\0!" });
  });

  test("the output appears at commitJob, with only the files of committed attempts", async () => {
    const { root, fileSystem, runAttempt, createCommitter, readRoot } = await setUp();
    const committer = createCommitter();
    await committer.setupJob();
    runAttempt(committer, "died", { "part-r-00000": "died", "_side/part-r-00000": "died" });
    const rejected = runAttempt(committer, "rejected", { "part-r-00001": "rejected" });
    const accepted = runAttempt(committer, "accepted", { "part-r-00000": "a", "k=1/part-r-00000": "b" });
    await fileSystem.write(`${accepted.files[0].path}.unlisted`, Buffer.from("unlisted"));
    await committer.abortTask(rejected);
    expect(await fileSystem.stat(rejected.files[0].path)).toBeUndefined();
    await committer.commitTask(accepted);
    committer.createFile("_job.json").write(Buffer.from("{}"));
    expect(await fileSystem.stat(`${root}/out`)).toBeUndefined();

    await committer.commitJob();
    const expected = {
      "out/_SUCCESS": "",
      "out/_job.json": "{}",
      "out/part-r-00000": "a",
      "out/k=1/part-r-00000": "b",
    };
    expect(await readRoot()).toEqual(expected);
    await committer.abortJob();
    expect(await readRoot()).toEqual(expected);
    expect(await fileSystem.list(root)).toHaveLength(1);
  });

  test("a listed file that is missing fails commitTask", async () => {
    const { fileSystem, runAttempt, createCommitter } = await setUp();
    const committer = createCommitter();
    await committer.setupJob();
    const message = runAttempt(committer, "0", { "part-r-00000": "a" });
    await fileSystem.remove(message.files[0].path);
    await expect(committer.commitTask(message)).rejects.toThrow("part-r-00000 was removed while the job was writing");
    await committer.abortJob();
  });

  test("a task commit after abortJob fails, and creates no directory", async () => {
    const { root, fileSystem, runAttempt, createCommitter } = await setUp();
    const committer = createCommitter();
    await committer.setupJob();
    const message = runAttempt(committer, "0", { "part-r-00000": "a" });
    await committer.abortJob();
    await expect(committer.commitTask(message)).rejects.toThrow("the job was aborted");
    expect(await fileSystem.list(root)).toEqual([]);
  });

  test.each([1, 2])("a shared file is committed only with both its writers, given %i", async (committedCount) => {
    const { root, fileSystem, readRoot } = await setUp();
    const committer = new FileOutputCommitter(fileSystem, `${root}/stage`);
    await committer.setupJob();
    for (const [index, text] of ["ab", "cd"].entries()) {
      const output = new TaskAttemptOutput(fileSystem, committer.stagingDirectory, `${index}`);
      const file = output.createSharedFile("part-r-00000", 2).openAt(2 * index);
      file.write(Buffer.from(text));
      if (index < committedCount) await committer.commitTask(output.getCommitMessage());
    }
    if (committedCount === 2) await committer.commitJob();
    else await expect(committer.commitJob()).rejects.toThrow("Cannot commit part-r-00000: 1 of the tasks");
    await committer.abortJob();
    expect(await readRoot()).toEqual(committedCount === 2 ? { "stage/part-r-00000": "abcd" } : {});
  });

  test("an existing output survives a rejected setupJob and an abortJob, and an overwrite replaces it", async () => {
    const oldFiles = { "out/_SUCCESS": "", "out/part-r-00001": "old" };
    const { root, runAttempt, createCommitter, readRoot } = await setUp(oldFiles);
    const runJob = async (options, finish) => {
      const committer = createCommitter(options);
      try {
        await committer.setupJob();
        await committer.commitTask(runAttempt(committer, "0", { "part-r-00000": "new" }));
        await committer[finish]();
      } finally {
        await committer.abortJob();
      }
    };
    await createCommitter().abortJob();
    await expect(runJob({}, "commitJob")).rejects.toThrow("already exists");
    const protectedPaths = [`${root}/out/part-r-00001`];
    await expect(runJob({ overwrite: true, protectedPaths }, "commitJob")).rejects.toThrow("an input of this job");
    await runJob({ overwrite: true }, "abortJob");
    expect(await readRoot()).toEqual(oldFiles);
    await runJob({ overwrite: true }, "commitJob");
    expect(await readRoot()).toEqual({ "out/_SUCCESS": "", "out/part-r-00000": "new" });
  });
});

test("a registry finds file systems by scheme, and shares no memory file with another", async () => {
  const fileSystems = new FileSystemRegistry();
  for (const path of ["/data", "data", "C://data"]) expect(await fileSystems.get(path)).toBe(localFileSystem);
  expect(await fileSystems.get("hdfs://namenode/data")).toBeInstanceOf(HdfsFileSystem);
  await (await fileSystems.get("memory:///a")).write("memory:///a", Buffer.from("a"));
  expect((await fileSystems.open("memory:///a")).size).toBe(1);
  await expect(new FileSystemRegistry().open("memory:///a")).rejects.toThrow("does not exist");

  const defaultFileSystem = new MemoryFileSystem([["input", Buffer.from("abc")]]);
  expect((await new FileSystemRegistry({ defaultFileSystem }).open("input")).size).toBe(3);
});

test("copyTree copies between file systems, and applies its filter to the top level only", async () => {
  const fileSystems = new FileSystemRegistry();
  const largeText = "0123456789".repeat(60_000);
  const source = createTempDirectory({ skipped: "1", "kept/skipped": "2", "kept/empty": "", large: largeText });
  const target = createTempDirectory({ existing: "3" });
  await copyTree(fileSystems, source, "memory:///copy", { filter: (name) => name !== "skipped" });
  await copyTree(fileSystems, "memory:///copy", target);
  expect(readFiles(target)).toEqual({ existing: "3", "kept/skipped": "2", "kept/empty": "", large: largeText });
  await expect(copyTree(fileSystems, source, target, { signal: AbortSignal.abort() })).rejects.toThrow("aborted");
});
