import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { listInputs } from "../../src/driver/input-listing.ts";
import { FileSystemRegistry } from "../../src/storage/file-system-registry.ts";
import { expandGlob } from "../../src/storage/glob/glob.ts";
import { enumerateNames, matchesName, parseGlob } from "../../src/storage/glob/pattern.ts";
import { localFileSystem } from "../../src/storage/local/local-file-system.ts";
import { CLI, createTempDirectory, runCli } from "../support/jobs.js";

const createTree = (names) => createTempDirectory(Object.fromEntries(names.map((name) => [name, "k\nx\n"])));

const listPath = (path) => listInputs([path], new FileSystemRegistry());

async function listFiles(directory, pattern) {
  const { files } = await listPath(`${directory}/${pattern}`);
  return files.map(({ path }) => relative(directory, path));
}

describe("glob syntax", () => {
  test.each(["data (1)", "a+(b)", "@(a|b)", "!a", "a|b", "$a^", '"a"', "a,b", "a}", "a]", "a{b", "a[b", "x.y", "😀"])(
    "%s is a literal, before and after a wildcard",
    async (name) => {
      const nonMatches = ["data 1", "a", "b", "ab", "xzy"].flatMap((other) => [`${other}/1.csv`, `in/${other}.csv`]);
      const directory = createTree([`${name}/1.csv`, `in/${name}.csv`, ...nonMatches]);
      expect(await listFiles(directory, `${name}/*.csv`)).toEqual([`${name}/1.csv`]);
      expect(await listFiles(directory, `*/${name}.cs?`)).toEqual([`in/${name}.csv`]);
    },
  );

  test.each(["data [1]", "{1,2}", "{1}", "a\\b"])("the existing directory %s is not a pattern", async (name) => {
    const directory = createTree([`${name}/in/a.csv`, "data 1/in/b.csv", "1/in/b.csv", "ab/in/b.csv"]);
    expect(await listFiles(directory, `${name}/in/*.csv`)).toEqual([`${name}/in/a.csv`]);
    await expect(listFiles(directory, `${name}/in/b*`)).rejects.toThrow("No file matches");
    expect(runCli(join(directory, name), ["cat", "*/*.csv"]).stdout).toBe("k\nx\n");
  });

  test.each([
    ["{a/1,b/{2,3}}", ["a/1", "b/2"]],
    ["{a,a,?}/1", ["a/1"]],
    ["{a}/1", ["a/1"]],
    ["\\[x\\]*", ["[x]"]],
    ["*/", ["a/1", "b/2", "b/c/3"]],
    ["b/**", ["b/2", "b/c/3"]],
    ["**/**/[[:digit:]]", ["a/1", "b/2", "b/c/3"]],
    ["*/c/../2", ["b/2"]],
    ["./b//?", ["b/2", "b/c/3"]],
    ["{_,.}*/4", [".e/4", "_d/4"]],
    ["**/_d/*", ["_d/4"]],
  ])("%s", async (pattern, expected) => {
    const directory = createTree(["a/1", "b/2", "b/c/3", "[x]", "_d/4", ".e/4"]);
    expect(await listFiles(directory, pattern)).toEqual(expected);
  });

  test.skipIf(process.platform === "win32")("matches what Bash matches", async () => {
    const names = ["a", "b", "ab", "ba", "a1", "1", "01", "2", "10", "-1", "a-b"];
    const directory = createTree(names.flatMap((parent) => names.map((name) => `${parent}/${name}`)));
    const atoms = "a b 1 0 - * ? [ab] [!a] [^1] [0-9] []a] [a-] {a,b} {,a} {a*,?1} {a,{b,1}} {1..10} {01..10} {-1..2}";
    const atom = fc.constantFrom(...atoms.split(" "), "{10..1..3}", "{a..c}", "[[:alpha:]]");
    const segment = fc.array(atom, { minLength: 1, maxLength: 2 }).map((parts) => parts.join(""));
    const pair = fc.tuple(segment, segment).map((segments) => segments.join("/"));
    const patterns = await fc.sample(
      pair.filter((pattern) => !pattern.includes("**")),
      { seed: 1, numRuns: 1000 },
    );
    const script = patterns.map((pattern) => `for f in ./${pattern}; do [ -f $f ] && echo -n "$f "; done; echo`);
    const options = { cwd: directory, input: script.join("\n"), encoding: "utf8", env: { LC_ALL: "C" } };
    const lines = execFileSync("/bin/bash", options).split("\n");
    expect(lines.filter(Boolean).length).toBeGreaterThan(100);
    for (const [index, pattern] of patterns.entries()) {
      const { matches } = await expandGlob(localFileSystem, `${directory}/${pattern}`);
      const files = matches.filter(({ kind }) => kind === "file").map(({ path }) => `./${relative(directory, path)}`);
      expect(new Set(files), pattern).toEqual(new Set(lines[index].split(" ").filter(Boolean)));
    }
  });

  test("where a backslash separates, it escapes nothing", () => {
    const [segments] = parseGlob("C:\\data (1)\\{a,b}\\*.csv", true);
    expect(segments.map((segment) => enumerateNames(segment, 2))).toEqual([
      ["C:"],
      ["data (1)"],
      ["a", "b"],
      undefined,
    ]);
    expect(matchesName(segments[3], "a.csv")).toBe(true);
  });
});

describe("large patterns", () => {
  test("ranges match in full, whatever they would expand to", async () => {
    const names = ["2019/01/01/00.csv", "2026/12/31/23.csv"];
    const directory = createTree([...names, "2027/01/01/00.csv", "2026/12/31/24.csv", "2026/12/31/1.csv"]);
    expect(await listFiles(directory, "{2019..2026}/{01..12}/{01..31}/{00..23}.csv")).toEqual(names);
    expect(await listFiles(directory, "{2027..99999999999999999999}/**")).toEqual(["2027/01/01/00.csv"]);
  });

  test("a list of alternatives may be longer than a file name", async () => {
    const alternatives = Array.from({ length: 2000 }, (_, index) => `shop${index}`);
    const directory = createTree(["shop0.csv", "shop1999.csv", "shop2000.csv"]);
    expect(await listFiles(directory, `{${alternatives}}.csv`)).toEqual(["shop0.csv", "shop1999.csv"]);
  });

  test("matching does not backtrack", async () => {
    const directory = createTree(["a".repeat(200), `${"a".repeat(200)}b`]);
    for (const pattern of [`${"*a".repeat(40)}*b`, `${"{a,aa}".repeat(120)}b`])
      expect(await listFiles(directory, pattern)).toEqual([`${"a".repeat(200)}b`]);
  });

  test("the limits are errors", async () => {
    const directory = createTree(["a/b"]);
    await expect(listFiles(directory, "{a/,b}".repeat(40))).rejects.toThrow("more than 10,000 patterns");
    await expect(listFiles(directory, "{".repeat(101))).rejects.toThrow("more than 100 deep");
  });
});

describe.skipIf(process.platform === "win32")("entries that cannot be read", () => {
  /** Root can read any directory, unless it drops these capabilities. */
  function runCat(cwd, pattern) {
    const dropCapabilities = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"];
    const [command, ...args] = [...(process.getuid() === 0 ? dropCapabilities : []), process.execPath, CLI];
    return spawnSync(command, [...args, "cat", pattern], { cwd, encoding: "utf8" });
  }

  test.each([0o000, 0o400, 0o100])("a directory with mode %d fails the globs that need it, and no others", (mode) => {
    const directory = createTree(["in/a/f.csv", "in/b/f.csv"]);
    chmodSync(join(directory, "in/b"), mode);
    const results = ["in/*/*.csv", "in/**/*.csv", "in/{a,b}/*", "in/[!b]/*.csv"].map((glob) => runCat(directory, glob));
    chmodSync(join(directory, "in/b"), 0o700);
    expect(results.pop().stdout).toBe("k\nx\n");
    for (const { stderr } of results) expect(stderr).toMatch(/Cannot read in\/b.*: permission denied/);
  });

  test("a broken link or a pipe fails only the globs that match it", async () => {
    const directory = createTree(["in/a/f.csv", "in/g.csv"]);
    symlinkSync("unmounted", join(directory, "in/b"));
    execFileSync("mkfifo", [join(directory, "in/queue")]);
    expect(await listFiles(directory, "in/**/*.csv")).toEqual(["in/a/f.csv", "in/g.csv"]);
    for (const pattern of ["in/*/*.csv", "in/{a,b}/*.csv", "in/b", "in/?"])
      await expect(listFiles(directory, pattern)).rejects.toThrow("in/b: it is a symbolic link");
    await expect(listFiles(directory, "in/q*")).rejects.toThrow("neither a file nor a directory");
  });

  test("** follows links, and reads a cycle once", async () => {
    const directory = createTree(["in/a/f.csv", "other/g.csv"]);
    symlinkSync("..", join(directory, "in/a/parent"));
    symlinkSync("../other", join(directory, "in/b"));
    expect(await listFiles(directory, "in/**/*.csv")).toEqual(["in/a/f.csv", "in/b/g.csv"]);
  });

  test.runIf(process.platform === "linux")("a directory whose name is not UTF-8 is not skipped", async () => {
    const directory = createTree(["a/f.csv"]);
    const latin1 = (name) => Buffer.from(join(directory, name), "latin1");
    mkdirSync(latin1("é"));
    writeFileSync(latin1("é/f.csv"), "");
    await expect(listFiles(directory, "**/*.csv")).rejects.toThrow("not valid UTF-8");
    execFileSync("rm", ["-r", directory]);
  });
});

describe("hidden files", () => {
  test.each([[["_x.csv", ".x.csv"]], [["day=1/_x.csv"]], [["_temporary/0/part-r-00000"]]])(
    "a directory with only %s is an error, whose remedy works",
    async (names) => {
      const directory = createTree(names);
      const { message } = await listPath(directory).catch((error) => error);
      expect(message).toContain("holds only hidden files");
      expect((await listPath(/such as (.*)\.$/.exec(message)[1])).files).toHaveLength(1);
    },
  );

  test("the output of a job that wrote no part file is empty input", async () => {
    expect(await listFiles(createTree(["_SUCCESS", "_job.json", "_rejects/part-m-00000"]), "")).toEqual([]);
  });

  test("a wildcard skips hidden names, and reports them", async () => {
    const directory = createTree(["a/x_1.csv", "a/_1.csv", "a/.x_1.csv", "a/_other", "_b/x_1.csv"]);
    const { files, hiddenPaths } = await listPath(`${directory}/*/*_1.csv`);
    expect(files.map(({ path }) => relative(directory, path))).toEqual(["a/x_1.csv"]);
    expect(hiddenPaths.map((path) => relative(directory, path)).sort()).toEqual(["_b", "a/.x_1.csv", "a/_1.csv"]);
  });
});
