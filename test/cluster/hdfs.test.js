import { randomBytes, randomUUID } from "node:crypto";
import { basename, join } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { readFileBytes } from "../../src/storage/file-utils.ts";
import { HdfsFileSystem } from "../../src/storage/hdfs/hdfs-file-system.ts";
import {
  callNameNode,
  createHdfsDirectory,
  createLocalDirectory,
  findMatches,
  listNames,
  readBytes,
  runHadoop,
  SERVERS,
  writeFiles,
} from "./support/cluster.js";

let multiBlockFile;

/** Created once, since each `hadoop` command starts a JVM. */
async function getMultiBlockFile() {
  if (multiBlockFile) return multiBlockFile;
  const data = randomBytes(1_000_003);
  const url = `${await createHdfsDirectory()}/data`;
  await runHadoop("fs", "-Ddfs.blocksize=65536", "-put", join(createLocalDirectory({ data }), "data"), url);
  multiBlockFile = { data, url };
  return multiBlockFile;
}

describe.each(SERVERS)("reading through %s", (_, webhdfs) => {
  const storage = new HdfsFileSystem({ webhdfs });
  const listThroughServer = async (directory) => (await storage.list(directory)).map(({ path }) => basename(path));

  test("any range of a file that Hadoop wrote in many blocks", async () => {
    const { data, url } = await getMultiBlockFile();
    expect(await storage.stat(url)).toMatchObject({ path: url, kind: "file", size: data.length });

    const file = await storage.open(url);
    const step = fc.record({ seekOffset: fc.option(fc.nat(data.length + 10)), length: fc.nat(300_000) });
    let position = 0;
    for (const { seekOffset, length } of await fc.sample(step, { numRuns: 60, seed: 1 })) {
      position = length % 2 ? position : (seekOffset ?? 0);
      const into = Buffer.alloc(length);
      const count = await file.read(into, position);
      expect(into.subarray(0, count).equals(data.subarray(position, position + length))).toBe(true);
      position += count;
    }
    await file.close();
  });

  test("special characters in names are not escaped", async () => {
    const specialNames = ["50%25.csv", "a b+c.csv", "q?op=DELETE&x#y", "semi;colon=1", "{a,b}[1]", "海.csv"];
    const directory = await createHdfsDirectory();
    await storage.upload(createLocalDirectory(Object.fromEntries(specialNames.map((name) => [name, name]))), directory);
    expect((await listThroughServer(directory)).sort()).toEqual(specialNames);
    for (const name of specialNames) expect(String(await readFileBytes(storage, `${directory}/${name}`))).toBe(name);
    const listing = (await callNameNode("GET", directory, "op=LISTSTATUS")).FileStatuses.FileStatus;
    expect(listing.map(({ pathSuffix }) => pathSuffix).sort()).toEqual(specialNames);
  });

  test("a listing of several pages", async () => {
    const fileNames = Array.from({ length: 120 }, (_, n) => `é &+${1000 + n}`);
    expect(
      await listThroughServer(await createHdfsDirectory(Object.fromEntries(fileNames.map((name) => [name, ""])))),
    ).toEqual(fileNames);
  });

  test("globs", async () => {
    const files = ["a.csv", "b.txt", ".c.csv", "y=1/a.csv", "y=2/deep/b.csv", "[x].csv"];
    const directory = await createHdfsDirectory(Object.fromEntries(files.map((name) => [name, ""])));
    const findPaths = async (pattern) =>
      (await findMatches(`${directory}/${pattern}`, storage))
        .map(({ path }) => path.slice(directory.length + 1))
        .sort();
    expect(await findPaths("*.csv")).toEqual(["[x].csv", "a.csv"]);
    expect(await findPaths("y=?")).toEqual(["y=1", "y=2"]);
    expect(await findPaths("*/a.csv")).toEqual(["y=1/a.csv"]);
    expect(await findPaths("**/[ab].csv")).toEqual(["a.csv", "y=1/a.csv", "y=2/deep/b.csv"]);
    expect(await findPaths("[!a].*")).toEqual(["b.txt"]);
    expect(await findPaths("y=2/**")).toEqual(["y=2/deep", "y=2/deep/b.csv"]);
    expect(await findPaths("\\[x\\].csv")).toEqual(["[x].csv"]);
    expect(await findPaths("absent/*")).toEqual([]);
  });

  test("only * ? [] {} are special in a glob", async () => {
    const directory = await createHdfsDirectory({
      "data (1)/a.csv": "",
      "data 1/b.csv": "",
      "+(x|y)/7.csv": "",
      "x/8.csv": "",
    });
    const findNames = async (pattern) =>
      (await findMatches(`${directory}/${pattern}`, storage)).map(({ path }) => basename(path));
    expect(await findNames("data (1)/*.csv")).toEqual(["a.csv"]);
    expect(await findNames("+(x|y)/[[:digit:]].csv")).toEqual(["7.csv"]);
    expect(await findNames("x/{1..100}.csv")).toEqual(["8.csv"]);
  });

  test("a glob fails at an unreadable directory, without retrying", async () => {
    const directory = await createHdfsDirectory({ "open/a.csv": "", "private/b.csv": "", file: "" });
    const { hdfs, path } = await storage.resolveUrl(`${directory}/private`);
    await hdfs.setMode(path, 0o700);
    // A retry would exceed the test's timeout.
    const guest = new HdfsFileSystem({
      webhdfs,
      user: "guest",
      retryPolicy: { backoffDelaysMs: [1e9], timeoutMs: 60_000 },
    });
    await expect(findMatches(`${directory}/*/*.csv`, guest)).rejects.toThrow(/private: Permission denied/);
    expect(await findMatches(`${directory}/{open,file}/a.csv`, guest)).toHaveLength(1);
    expect(await guest.stat(`${directory}/file/a.csv`)).toBeUndefined();
  });

  test("missing paths, and hdfs:/// for the default cluster", async () => {
    const directory = await createHdfsDirectory({ a: "" });
    expect(await storage.stat(`${directory}/b`)).toBeUndefined();
    expect(await storage.stat(`${directory}/a/b`)).toBeUndefined();
    expect(await storage.stat(`${directory}/[[:digit:]]`)).toBeUndefined();
    await expect(storage.open(`${directory}/b`)).rejects.toThrow("no such file");
    expect((await storage.stat(`${directory.replace("localhost:8020", "")}//a/`)).path).toBe(`${directory}/a`);
  });
});

describe.each(SERVERS)("committing through %s", (_, webhdfs) => {
  const storage = new HdfsFileSystem({ webhdfs });
  const PREVIOUS_OUTPUT = { "out/_SUCCESS": "", "out/part-r-00000": "old", "out/part-r-00001": "old" };

  async function stageOutput(output, content, { fileSystem = storage, ...options } = {}) {
    const destination = await fileSystem.claim(output, {
      overwrite: true,
      protectedPaths: [],
      scratchDirectory: createLocalDirectory(),
      ...options,
    });
    writeFiles(destination.stagingDirectory, { "part-r-00000": content, "_rejects/part-m-00000": "" });
    return destination;
  }

  test.each([
    ["a new output", {}],
    ["an overwrite", PREVIOUS_OUTPUT],
  ])("%s appears atomically, on commit", async (_, before) => {
    const directory = await createHdfsDirectory(before);
    const data = randomBytes(3_000_000);
    const previousStatus = await storage.stat(`${directory}/out`);
    const destination = await stageOutput(`${directory}/out`, data);
    expect(await storage.stat(`${directory}/out`)).toEqual(previousStatus);
    await destination.commit();
    await destination.release();
    expect(await listNames(directory)).toEqual(["out"]);
    expect(await listNames(`${directory}/out`)).toEqual(["_SUCCESS", "_rejects", "part-r-00000"]);
    expect((await readBytes(`${directory}/out/part-r-00000`)).equals(data)).toBe(true);
  });

  test("an aborted run keeps the previous output", async () => {
    const directory = await createHdfsDirectory(PREVIOUS_OUTPUT);
    await (await stageOutput(`${directory}/out`, "new")).release();
    expect(await listNames(directory)).toEqual(["out"]);
    expect(String(await readBytes(`${directory}/out/part-r-00000`))).toBe("old");
  });

  test("an output that must not be replaced is rejected", async () => {
    const directory = await createHdfsDirectory({ ...PREVIOUS_OUTPUT, "mine/notes.txt": "" });
    await expect(stageOutput(`${directory}/out`, "", { overwrite: false })).rejects.toThrow("already exists");
    await expect(stageOutput(`${directory}/mine`, "")).rejects.toThrow("notes.txt, which is not a job's output");
    const inputs = [`${directory.replace("localhost:8020", "127.0.0.1")}/out/part-r-00001`];
    await expect(stageOutput(`${directory}/out`, "", { inputs })).rejects.toThrow("an input of this job");
    await expect(stageOutput("hdfs:///", "")).rejects.toThrow("root of HDFS");
    expect(await listNames(directory)).toEqual(["mine", "out"]);
  });

  test("a file put into the old output during the job is kept", async () => {
    const directory = await createHdfsDirectory(PREVIOUS_OUTPUT);
    const destination = await stageOutput(`${directory}/out`, "new");
    await storage.upload(createLocalDirectory({ "notes.txt": "" }), `${directory}/out`);
    await expect(destination.commit()).rejects.toThrow("notes.txt");
    await destination.release();
    expect(await listNames(`${directory}/out`)).toContain("notes.txt");
  });

  test.each([
    ["absent", {}],
    ["present", PREVIOUS_OUTPUT],
  ])("of several runs on an output that is %s, one commits and the others fail", async (_, before) => {
    for (let round = 0; round < 5; round++) {
      const directory = await createHdfsDirectory(before);
      const runs = await Promise.all(["0", "1", "2"].map((content) => stageOutput(`${directory}/out`, content)));
      const results = await Promise.allSettled(runs.map((run) => run.commit().finally(run.release)));
      const winner = String(await readBytes(`${directory}/out/part-r-00000`));
      const conflictError = expect.stringContaining("Another run");
      expect(results.map(({ reason }) => reason?.message)).toEqual(
        runs.map((_, n) => (`${n}` === winner ? undefined : conflictError)),
      );
      expect(await listNames(directory)).toEqual(["out"]);
    }
  });

  test.each([
    ["a file", { out: "theirs" }, "out"],
    ["a directory", { "out/notes.txt": "theirs" }, "out/notes.txt"],
  ])("%s that appears at the output during the job is kept, and the job fails", async (_, files, name) => {
    const directory = await createHdfsDirectory();
    const destination = await stageOutput(`${directory}/out`, "ours");
    await storage.upload(createLocalDirectory(files), directory);
    await expect(destination.commit()).rejects.toThrow("Another run");
    await destination.release();
    expect((await findMatches(`${directory}/{out,out/*}`)).at(-1).path).toBe(`${directory}/${name}`);
    expect(String(await readBytes(`${directory}/${name}`))).toBe("theirs");
  });

  test.each([(name) => `hdfs:///${name}`, (name) => `hdfs:///test/${name}/a+b %41;{c}/out, #1 100%`])(
    "any name is committed and replaced, also in the root directory (%#)",
    async (getOutput) => {
      const output = getOutput(randomUUID());
      for (const content of ["first", "second"]) {
        const destination = await stageOutput(output, content);
        await destination.commit().finally(destination.release);
        expect(String(await readBytes(`${output}/part-r-00000`))).toBe(content);
      }
    },
  );

  test("the next run rolls back an interrupted overwrite", async () => {
    const run = ".out.mapshard-00000000-0000-0000-0000-000000000000";
    const directory = await createHdfsDirectory({
      ".a": "",
      [`${run}/old/out/part-r-00000`]: "old",
      [`${run}/new/out/part-r-00000`]: "new",
    });
    await expect(stageOutput(`${directory}/out`, "", { overwrite: false })).rejects.toThrow("already exists");
    expect(String(await readBytes(`${directory}/out/part-r-00000`))).toBe("old");
  });

  test("a stale run's directory is removed, after which it cannot commit", async () => {
    const directory = await createHdfsDirectory();
    const slow = await stageOutput(`${directory}/out`, "slow");
    const [{ path }] = await storage.list(directory);
    await callNameNode("PUT", path, "op=SETTIMES&modificationtime=1000");
    await (await stageOutput(`${directory}/out`, "next")).release();
    expect(await listNames(directory)).toEqual([]);
    await expect(slow.commit()).rejects.toThrow("was removed while");
  });

  test("HDFS's permissions apply to the configured user", async () => {
    const fileSystem = new HdfsFileSystem({ webhdfs, user: "guest" });
    await expect(stageOutput(`${await createHdfsDirectory()}/out`, "", { fileSystem })).rejects.toThrow(
      /user=guest.*HADOOP_USER_NAME/s,
    );
  });
});
