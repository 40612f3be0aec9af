import { expect, test } from "vitest";
import { assertReplaceable } from "../../src/storage/output-layout.ts";

/** Returns a mock file system with `files` under /out. */
function createFileSystem(...files) {
  const entries = new Map([["/out", "directory"]]);
  for (const file of files) {
    const names = file.split("/");
    for (let n = 1; n <= names.length; n++) {
      entries.set(["/out", ...names.slice(0, n)].join("/"), n < names.length ? "directory" : "file");
    }
  }
  const stat = (path) => entries.get(path) && { path, kind: entries.get(path) };
  const list = (directory) =>
    [...entries.keys()].filter((path) => path.replace(/\/[^/]*$/, "") === directory).map(stat);
  return { stat, list };
}

test("a job's output, an empty directory and a missing one may be replaced", async () => {
  const output = createFileSystem(
    ...["_SUCCESS", "._SUCCESS.crc", "_job.json", "_bad-records.jsonl", "part-r-00000", ".part-r-00000.crc"],
    ...["part-m-00001.gz", "part-00002.bz2", "_rejects/part-m-00000", "year=2020/city=Rome/part-r-00000.zst"],
  );
  await expect(assertReplaceable(output, "/out", ["/output/part-r-00000"])).resolves.toBeUndefined();
  await expect(assertReplaceable(createFileSystem(), "/out", [])).resolves.toBeUndefined();
  await expect(assertReplaceable(createFileSystem(), "/absent", [])).resolves.toBeUndefined();
});

test.each([
  ["notes.txt", "notes.txt"],
  ["part-list.csv", "part-list.csv"],
  ["part-r-00000.bak", "part-r-00000.bak"],
  [".notes.txt.crc", ".notes.txt.crc"],
  ["_posts/hello.md", "_posts/hello.md"],
  ["a=1/b=2/thesis.tex", "a=1/b=2/thesis.tex"],
  ["monday/part-r-00000", "monday"],
  ["part-r-00001/part-r-00000", "part-r-00001"],
])("a directory with %s is kept", async (file, reportedName) => {
  await expect(assertReplaceable(createFileSystem("_SUCCESS", file), "/out", [])).rejects.toThrow(
    `holds /out/${reportedName}, which`,
  );
});

test("an input is kept, although a job wrote it", async () => {
  const output = createFileSystem("_SUCCESS", "a=1/part-r-00000");
  await expect(assertReplaceable(output, "/out", ["/out/a=1/part-r-00000"])).rejects.toThrow("an input of this job");
});

test("a file is kept", async () => {
  await expect(assertReplaceable(createFileSystem("_SUCCESS"), "/out/_SUCCESS", [])).rejects.toThrow("it is a file");
});
