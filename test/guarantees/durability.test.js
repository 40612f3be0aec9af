// A test cannot cause a power failure, but the state after one follows from the order of syncs and renames.
import fs from "node:fs";
import { basename, dirname, join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { createTempDirectory } from "../support/jobs.js";
import { runDefinitionInProcess } from "./support.js";

const JOB = `key: t.text, value: t.int, partition: byColumn("c"), outputs: { seen: text() },
  map(line, emit, ctx) { emit(line, 1); ctx.write.seen(line, 1); }`;
const { openSync } = fs;

afterEach(() => vi.restoreAllMocks());

function interceptSync(listener) {
  const paths = new Map();
  vi.spyOn(fs, "openSync").mockImplementation((path, ...options) => {
    const descriptor = openSync(path, ...options);
    paths.set(descriptor, path);
    return descriptor;
  });
  vi.spyOn(fs, "fsync").mockImplementation((descriptor, callback) => {
    listener(paths.get(descriptor));
    setImmediate(callback);
  });
}

test.skipIf(process.platform === "win32")(
  "every path in an output is synced before the rename, and its ancestors after it",
  async () => {
    const root = fs.realpathSync(createTempDirectory());
    const output = join(root, "new/parent/out");
    const [before, after] = [new Map(), []];
    const readContent = (path) => (fs.statSync(path).isFile() ? fs.readFileSync(path, "utf8") : fs.readdirSync(path));
    const getInode = (path) => fs.statSync(path).ino;
    interceptSync((path) => (fs.existsSync(output) ? after.push(path) : before.set(getInode(path), readContent(path))));
    await runDefinitionInProcess(JOB, "a\nb\n", { output });
    const names = ["", ...fs.readdirSync(output, { recursive: true })];
    expect(names.map((name) => basename(name))).toEqual(expect.arrayContaining(["_SUCCESS", "c=b", "part-m-00000"]));
    for (const path of names.map((name) => join(output, name)))
      expect(before.get(getInode(path)), path).toEqual(readContent(path));
    expect(after).toEqual([dirname(output), join(root, "new"), root]);
  },
);

test("a file system may be unable to sync directories, but not files", async () => {
  const rejectSyncOf = (kind) => (path) => {
    if (fs.statSync(path)[kind]()) throw Object.assign(new Error("EINVAL"), { code: "EINVAL" });
  };
  interceptSync(rejectSyncOf("isDirectory"));
  expect((await runDefinitionInProcess(JOB, "a\n"))["c=a/part-r-00000"]).toBe("a\t1\n");
  interceptSync(rejectSyncOf("isFile"));
  await expect(runDefinitionInProcess(JOB, "a\n")).rejects.toThrow(/Cannot write .*EINVAL/);
});
