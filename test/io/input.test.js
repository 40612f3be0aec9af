import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as zlib from "node:zlib";
import { describe, expect, test } from "vitest";
import { decodeChunks } from "../../src/io/decoded-file.ts";
import {
  CLI,
  createJobSource,
  createTempDirectory,
  HADOOP,
  readFiles,
  readJson,
  runCli,
  runDefinition,
} from "../support/jobs.js";

const FIXTURES = join(HADOOP, "formats/text");
const OFFSETS_JOB = "key: t.long, value: t.text, map: (line, emit, ctx) => emit(ctx.offset, line)";
const CSV_JOB = `input: csv(t.record({ id: t.int, note: t.text })), key: t.int, value: t.json(), reducers: 2,
  map: (row, emit, ctx) => emit(row.id % 7, [row.note, ctx.offset])`;
const createCsv = (count) =>
  `id,note\n${Array.from({ length: count }, (_, id) => `${id},"北京 ${(id * 7919) % 10007}\n1,""x"\n`).join("")}`;
const encodeUtf16 = (text) => Buffer.from(`\ufeff${text}`, "utf16le");
/** With one worker the map task decodes its input as it reads. With two, the input cache decodes it into a spool. */
const DECODING_MODES = [{ workers: 1 }, { workers: 2, splitSize: 2000 }];

test("every file that Hadoop compressed has the lines and offsets of its uncompressed form", async () => {
  const { files } = readJson(FIXTURES, "index.json");
  const names = [...files.map(({ file }) => file), "sample.txt"];
  const job = `key: t.text, value: t.text, map: (line, emit, ctx) => emit(ctx.file.split(/[\\\\/]/).pop(), ctx.offset + line)`;
  const { lines } = await runDefinition(
    job,
    Object.fromEntries(names.map((name) => [name, readFileSync(join(FIXTURES, name))])),
  );
  const getLines = (name) =>
    lines.filter((line) => line.startsWith(`${name}\t`)).map((line) => line.slice(name.length));
  expect(getLines("sample.txt").length).toBeGreaterThan(50);
  for (const { file, plain } of files) expect(getLines(file), file).toEqual(getLines(plain));
});

describe.each(DECODING_MODES)("with %j", (options) => {
  const text = createCsv(3000);

  test("compressed or UTF-16 CSV gives the same output as UTF-8, among other files", async () => {
    const { text: expected } = await runDefinition(CSV_JOB, { a: createCsv(9), b: text, c: createCsv(5) });
    for (const [name, content] of [
      ["b.gz", zlib.gzipSync(text)],
      ["b", encodeUtf16(text)],
      ["b.GZ", zlib.gzipSync(encodeUtf16(text).swap16())],
    ]) {
      const { text: actual, tasks } = await runDefinition(
        CSV_JOB,
        { a: createCsv(9), [name]: content, c: createCsv(5) },
        options,
      );
      expect(actual).toEqual(expected);
      expect(new Set(tasks.filter(({ kind }) => kind === "map").map(({ worker }) => worker)).size).toBe(
        options.workers,
      );
    }
  });

  test("a bad record is reported with its line", async () => {
    const input = { "a.gz": zlib.gzipSync(`${text}oops,1\n${createCsv(500)}`) };
    await expect(runDefinition(CSV_JOB, input, options)).rejects.toThrow(/a\.gz line 6002: in the field "id"/);
  });

  test("a truncated file, or a wrong checksum, fails the job", async () => {
    const compressed = zlib.gzipSync(text);
    await expect(runDefinition(CSV_JOB, { "a.gz": compressed.subarray(0, -12) }, options)).rejects.toThrow(
      /a\.gz: .* is truncated/,
    );
    compressed[compressed.length - 6] ^= 1;
    await expect(runDefinition(CSV_JOB, { "a.gz": compressed }, options)).rejects.toThrow(/a\.gz: the data is corrupt/);
  });

  test("an invalid byte is reported with its line and offset", async () => {
    const input = Buffer.from(`${"b1b1bea90a".repeat(60_000)}41b10a`, "hex");
    await expect(runDefinition(OFFSETS_JOB, input, { ...options, splitSize: 50_000, encoding: "gbk" })).rejects.toThrow(
      "line 60001: byte 300001 is not valid gbk",
    );
  });
});

test("a record may be longer than a spool's chunks and files", async () => {
  const text = `a\n${"x".repeat(20e6)}\nb\n`;
  const job = "key: t.long, value: t.int, map: (line, emit, ctx) => emit(ctx.offset, line.length)";
  const { lines } = await runDefinition(job, { "a.gz": zlib.gzipSync(text, { level: 0 }) });
  expect(lines).toEqual(["0\t1", "2\t20000000", "20000003\t1"]);
});

test("a sample covers an entire compressed file", async () => {
  const text = Array.from({ length: 60_000 }, (_, index) => `${String(index).padStart(9, "0")}\n`).join("");
  const job = "key: t.text, value: t.none, partition: byRange(), reducers: 4, map: (line, emit) => emit(line, null)";
  const expected = (await runDefinition(job, text)).text;
  expect((await runDefinition(job, { "a.gz": zlib.gzipSync(text) })).text).toEqual(expected);
  expect((await runDefinition(job, { "a.gz": zlib.gzipSync(text) }, { splitSize: "50k" })).text).toEqual(expected);
});

test("as in Hadoop, a map-only job writes one part file for a compressed file", async () => {
  const job = "reducers: 0, map: (line, emit) => emit(line, null)";
  const { text } = await runDefinition(job, { "a.gz": zlib.gzipSync(createCsv(500)) }, { splitSize: 100 });
  expect(text).toEqual({ _SUCCESS: "", "part-m-00000": createCsv(500) });
});

test.each([
  ["gbk", "b1b1bea90a9439fc36", ["北京", "😀"]],
  ["utf-16le", "6100620063006400", ["abcd"]],
  ["utf-8", "6100620063006400", ["a\0b\0c\0d\0"]],
  ["euc-kr", "b0a1", ["가"]],
  ["shift_jis", "938c8b9e", ["東京"]],
  ["windows-1252", "80209361e994", ["€ “aé”"]],
  ["windows-1252", "efbbbfc3a9", ["é"]],
])("--encoding %s reads %s", async (encoding, hex, expected) => {
  const { lines } = await runDefinition(OFFSETS_JOB, Buffer.from(hex, "hex"), { encoding });
  expect(lines.map((line) => line.split("\t")[1])).toEqual(expected);
});

test("a syllable that only Windows's Korean code page has is rejected, not misread", async () => {
  await expect(runDefinition(OFFSETS_JOB, Buffer.from("b0a10a8c630a", "hex"), { encoding: "euc-kr" })).rejects.toThrow(
    /line 2: byte 3 is not valid euc-kr\n.*iconv -f cp949/,
  );
});

test.each([
  ["a.csv", zlib.gzipSync("a"), "a.csv: expected text, found gzip data\nAdd the suffix .gz"],
  ["a.csv", Buffer.from("PK\x03\x04rest"), "found a zip archive"],
  ["a.tar.gz", zlib.gzipSync(`${"a".padEnd(257, "\0")}ustar\u000000`), "found a tar archive"],
  ["a", Buffer.from("04224d186440a7", "hex"), "found lz4 data\nAdd the suffix .lz4"],
  ["a", Buffer.from("502a4d18040000000f00000028b52ffd", "hex"), "found zstd data"],
  ["a.gz", "plain text\n", "or is not gzip"],
  ["a.gz", "", "a.gz: the file has 0 bytes"],
  ["a.gz", Buffer.concat([zlib.gzipSync("a\n"), Buffer.alloc(9), zlib.gzipSync("b\n")]), "zero bytes are followed"],
  ["a", Buffer.from("fffe0000610000000a000000", "hex"), "the file is UTF-32\nConvert it"],
  ["a", Buffer.from("a\tb\n", "utf16le"), 'encoding: "utf-16le"'],
  ["a.gz", zlib.gzipSync(Buffer.from("a\tb\n", "utf16le").swap16()), 'encoding: "utf-16be"'],
  ["a", encodeUtf16("a\nb").subarray(0, -1), "line 2: the file ends inside a utf-16le character"],
])("%s is rejected (%#)", async (name, content, message) => {
  await expect(runDefinition(OFFSETS_JOB, { [name]: content })).rejects.toThrow(message);
});

test("truncated zstd fails", async () => {
  const compressed = zlib.zstdCompressSync(createCsv(30_000));
  for (const length of [5, compressed.length >> 1, compressed.length - 1])
    await expect(runDefinition(OFFSETS_JOB, { "a.zst": compressed.subarray(0, length) })).rejects.toThrow(
      "is truncated",
    );
});

test.each([
  ["a.gz", zlib.gzipSync],
  ["a.zst", zlib.zstdCompressSync],
  ["a", (bytes) => bytes],
])("the source of %s is closed if only a prefix is read", async (path, compress) => {
  // Concatenated streams without end, so that only closing the source can run its `finally`.
  const stream = compress(Buffer.from(createCsv(100)));
  let isClosed = false;
  async function* readSource() {
    try {
      for (;;) yield stream;
    } finally {
      isClosed = true;
    }
  }
  const chunks = decodeChunks(readSource(), path);
  expect(String((await chunks.next()).value)).toMatch(/^id,note\n/);
  await chunks.return();
  await expect.poll(() => isClosed).toBe(true);
});

describe("pipes", () => {
  const createJobDirectory = (job, files) =>
    createTempDirectory({ "job.ts": createJobSource(`export default defineJob({${job}});`), ...files });

  test.each([CSV_JOB, `${CSV_JOB}, partition: byRange()`, "reducers: 0, map: (line, emit) => emit(line, null)"])(
    "standard input gives the same output as a file (%#)",
    (job) => {
      const input = createCsv(6000);
      const directory = createJobDirectory(job, { data: input });
      const flags = ["--split-size", "30k", "--workers", "2", "--quiet"];
      expect(runCli(directory, ["run", "job.ts", "-", "-o", "piped", ...flags], { input }).stderr).toBe("");
      runCli(directory, ["run", "job.ts", "data", "-o", "read", ...flags]);
      expect(readFiles(join(directory, "piped"))).toEqual(readFiles(join(directory, "read")));
      expect(readJson(directory, "piped/_job.json").input.bytes).toBe(Buffer.byteLength(input));
    },
  );

  test("compressed standard input is rejected, even while the driver waits for its header", () => {
    const directory = createJobDirectory("input: csv(t.row), reducers: 1, key: t.int, value: t.row, map() {}");
    const { status, stderr } = runCli(directory, ["run", "job.ts", "-", "-o", "out"], {
      input: zlib.gzipSync("a,b\n"),
    });
    expect([status, stderr]).toEqual([1, expect.stringContaining("standard input: expected text, found gzip data")]);
  });

  test("an error in standard input is reported with its line", () => {
    const { status, stderr } = runCli(createJobDirectory(CSV_JOB), ["run", "job.ts", "-", "-o", "out"], {
      input: "id,note\n1,a\nx,b",
    });
    expect([status, stderr]).toEqual([1, expect.stringContaining("standard input line 3:")]);
  });

  test.skipIf(process.platform === "win32")("a named pipe is read, and decompressed by its name", async () => {
    const directory = createJobDirectory(OFFSETS_JOB);
    execFileSync("mkfifo", [join(directory, "in.gz")]);
    const child = spawn(process.execPath, [CLI, "run", "job.ts", "in.gz", "-o", "out"], { cwd: directory });
    await Promise.all([writeFile(join(directory, "in.gz"), zlib.gzipSync("a\nb\n")), once(child, "exit")]);
    expect(readFiles(join(directory, "out"))["part-r-00000"]).toBe("0\ta\n2\tb\n");
  });

  test.skipIf(process.platform === "win32").each(["-", "fifo"])("Ctrl-C ends the wait for %s", async (input) => {
    const directory = createJobDirectory(OFFSETS_JOB, { "tmp/keep": "" });
    execFileSync("mkfifo", [join(directory, "fifo")]);
    const child = spawn(process.execPath, [CLI, "run", "job.ts", input, "-o", "out", "--tmp", "tmp"], {
      cwd: directory,
    });
    const listTemporaryFiles = () => readdirSync(join(directory, "tmp"), { recursive: true });
    await expect.poll(() => listTemporaryFiles().join(), { timeout: 20_000 }).toContain("_mapshard");
    // The process gives no signal that it has started to wait for input.
    await new Promise((resolve) => setTimeout(resolve, 300));
    child.kill("SIGINT");
    expect((await once(child, "exit"))[0]).toBe(130);
    expect([listTemporaryFiles(), existsSync(join(directory, "out"))]).toEqual([["keep"], false]);
  });
});
