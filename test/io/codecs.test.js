// Tests each decoder against the format's reference command, and against Hadoop's files.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as zlib from "node:zlib";
import * as fc from "fast-check";
import { lines, sequenceFile, t } from "mapshard";
import { describe, expect, test } from "vitest";
import { BufferedReader } from "../../src/io/buffered-reader.ts";
import { CODECS } from "../../src/io/compression/codecs.ts";
import { decodeLz4 } from "../../src/io/compression/lz4.ts";
import { measureZstdWindow } from "../../src/io/compression/zstd.ts";
import { planMemoryBudget } from "../../src/scheduler/memory-budget.ts";
import { KB, MB } from "../../src/util/numbers.ts";
import { createSeededRandom } from "../../src/util/random.ts";
import { readAllRecords } from "../support/formats.js";
import { createTempDirectory, generateLines, MIN_MEMORY, ROOT, runCli, runDefinition } from "../support/jobs.js";

const BZIP2_FIXTURES = join(ROOT, "test/fixtures/bzip2");
const SKIPPABLE_FRAME = Buffer.from("5b2a4d1803000000aabbcc", "hex");
const COUNT_JOB = 'key: t.text, value: t.long, combine: sum, map: (line, emit) => emit("lines", 1)';

function hasCommand(name) {
  const isInstalled = spawnSync(name, ["--help"]).error === undefined;
  if (!isInstalled) console.warn(`Skipping the tests that need the ${name} command.`);
  return isInstalled;
}

function compressWith(command, input) {
  const [name, ...args] = command.split(" ");
  const { status, stdout } = spawnSync(name, [...args, "-c"], { input, maxBuffer: Infinity });
  expect(status, command).toBe(0);
  return stdout;
}

async function decompress(codecName, compressed, chunkBytes = 256 * KB) {
  const implementation = await CODECS.find(({ name }) => name === codecName).load();
  const chunks = Array.from({ length: Math.ceil(compressed.length / chunkBytes) }, (_, index) =>
    compressed.subarray(index * chunkBytes, (index + 1) * chunkBytes),
  );
  return Buffer.concat(await Array.fromAsync(implementation.decompress(new BufferedReader(chunks))));
}

/** Random literals, runs, and copies from near and far, so that every branch of a decoder becomes hot. */
function generateBytes(length, seed = 1) {
  const random = createSeededRandom(seed);
  const nextInteger = (limit) => Math.floor(random() * limit);
  const bytes = Buffer.alloc(length);
  for (let index = 0; index < length;) {
    const end = Math.min(length, index + 1 + nextInteger(2 ** nextInteger(11)));
    const distance = 1 + nextInteger(2 ** nextInteger(18));
    const isCopy = distance <= index && random() < 0.6;
    for (; index < end; index++) bytes[index] = isCopy ? bytes[index - distance] : nextInteger(2 ** nextInteger(9));
  }
  return bytes;
}

const readLines = (name, content) => readAllRecords(join(createTempDirectory({ [name]: content }), name), lines());

describe.each([
  ["lz4", "lz4", ["lz4", "lz4 -B4 -BD -BX", "lz4 -9 -B5 --no-frame-crc", "lz4 -l"]],
  ["bzip2", "bz2", ["bzip2 -1", "bzip2 -9"]],
  ["zstd", "zst", ["zstd", "zstd --long=31", "zstd --no-check --fast=5", "pzstd -p2 -1"]],
])("%s", (codec, suffix, commands) => {
  describe.runIf(hasCommand(codec)).each(commands)("from `%s`", (command) => {
    test("3 MB, which is enough for V8 to optimize the decoder", async () => {
      const expected = generateBytes(3 * MB);
      expect((await decompress(codec, compressWith(command, expected))).equals(expected)).toBe(true);
    });

    test("concatenated streams, some empty, in chunks of any size", async () => {
      const runs = fc.array(fc.tuple(fc.nat(255), fc.constantFrom(1, 3, 4, 5, 255, 259, 260)));
      const content = runs.map((list) => Buffer.concat(list.map(([byte, length]) => Buffer.alloc(length, byte))));
      const streams = fc.array(fc.oneof(content, fc.constant(Buffer.alloc(0))), { minLength: 1, maxLength: 3 });
      const property = fc.property(streams, fc.integer({ min: 1, max: 99 }), async (contents, chunkBytes) => {
        const compressed = Buffer.concat(contents.map((bytes) => compressWith(command, bytes)));
        expect(await decompress(codec, compressed, chunkBytes)).toEqual(Buffer.concat(contents));
      });
      await fc.assert(property, { seed: 1, numRuns: 10 });
    });
  });

  test.runIf(hasCommand(codec))("every truncation fails, and no changed byte gives different content", async () => {
    const expected = generateBytes(200);
    const compressed = compressWith(codec, expected);
    for (let index = 1; index < compressed.length; index++) {
      await expect(decompress(codec, compressed.subarray(0, index)), `length ${index}`).rejects.toThrow();
      const changed = Buffer.from(compressed);
      changed[index] ^= 1 << (index % 8);
      expect(await decompress(codec, changed).catch(() => expected), `byte ${index}`).toEqual(expected);
    }
  });

  test.runIf(hasCommand(codec))("the decoder's memory counts against the budget", async () => {
    const input = { [`a.${suffix}`]: compressWith(codec, generateBytes(3 * MB)) };
    await expect(runDefinition(COUNT_JOB, input, { memory: MIN_MEMORY })).rejects.toThrow("decompression window of");
  });

  test.runIf(hasCommand(codec))("a corrupt header of a later stream fails", async () => {
    const stream = compressWith(codec, "a\n");
    for (const byte of [0, 0x78]) {
      const corrupt = Buffer.concat([stream, Buffer.of(byte), stream.subarray(1), stream]);
      await expect(decompress(codec, corrupt)).rejects.toThrow();
    }
  });
});

test.each(["gzip", "deflate", "snappy", "zstd"])("%s round-trips 3 MB", async (codec) => {
  const { compressor } = await CODECS.find(({ name }) => name === codec).load();
  const blocks = Array.from({ length: 12 }, (_, seed) => generateBytes(256 * KB, seed + 1));
  const trailer = compressor.createTrailer();
  for (const block of blocks) trailer.update(block);
  const compressed = Buffer.concat([
    compressor.header,
    ...blocks.map((block) => compressor.compress(block)),
    trailer.finish(),
  ]);
  expect((await decompress(codec, compressed)).equals(Buffer.concat(blocks))).toBe(true);
});

describe.runIf(hasCommand("lz4"))("LZ4", () => {
  test("Hadoop's framing of incompressible text, in new processes, where the first blocks are optimized", () => {
    const random = createSeededRandom(1);
    const text = generateLines(3000, () => Array.from({ length: 4 }, () => random().toString(16).slice(2)).join("-"));
    // A legacy frame is a magic number, a length and a raw block.
    const block = compressWith("lz4 -l", text).subarray(8);
    const lengths = Buffer.alloc(8);
    lengths.writeUInt32BE(text.length);
    lengths.writeUInt32BE(block.length, 4);
    const directory = createTempDirectory({ "a.lz4": Buffer.concat(Array(4).fill([lengths, block]).flat()) });
    for (let attempt = 0; attempt < 3; attempt++) {
      const { stdout, stderr } = runCli(directory, ["cat", "a.lz4"]);
      expect([stderr, stdout === text.repeat(4)]).toEqual(["", true]);
    }
  });

  test("a frame's content size is read, and skippable frames are skipped", async () => {
    const directory = createTempDirectory({ data: "a\nb\n" });
    const frame = compressWith(`lz4 --content-size ${join(directory, "data")}`);
    const content = Buffer.concat([SKIPPABLE_FRAME, frame, SKIPPABLE_FRAME, compressWith("lz4 -l", "c\n"), frame]);
    expect(await readLines("a.lz4", content)).toEqual(["a", "b", "c", "a", "b"]);
  });
});

test.each([
  ["literals past the input", "5061", 9],
  ["an unterminated length", "f0ffff", 999],
  ["a truncated offset", "106101", 9],
  ["an offset of 0", "1061000000", 9],
  ["an offset before the output", "1061020000", 9],
  ["more than maxLength", "1061010000", 4],
  ["no final literals", "10610100", 9],
])("an LZ4 block with %s is rejected", (_, hex, maxLength) => {
  expect(() => decodeLz4(Buffer.from(hex, "hex"), maxLength)).toThrow("out of bounds");
});

describe("bzip2", () => {
  test("Hadoop's randomized blocks, in a text file", async () => {
    const path = join(BZIP2_FIXTURES, "randomized.txt.bz2");
    expect(readFileSync(path)[14] >> 7, "the first block's flag").toBe(1);
    const records = await readAllRecords(path, lines());
    expect([records.length, new Set(records)]).toEqual([50_000, new Set(["status=ok latency=00000000 ms"])]);
  });

  test.each(["block", "record"])("Hadoop's randomized blocks, in a %s-compressed SequenceFile", async (layout) => {
    const records = await readAllRecords(join(BZIP2_FIXTURES, `randomized-${layout}.seq`), sequenceFile(t.int, t.text));
    expect(records).toEqual([0, 1, 2].map((key) => ({ key, value: "status=ok ".repeat(10_000 * key) })));
  });

  test.runIf(hasCommand("bzip2"))("a block that expands 50-fold is yielded in small chunks", async () => {
    const implementation = await CODECS.find(({ name }) => name === "bzip2").load();
    const expected = Buffer.alloc(5 * MB, "a");
    const chunks = await Array.fromAsync(
      implementation.decompress(new BufferedReader([compressWith("bzip2", expected)])),
    );
    expect(Math.max(...chunks.map(({ length }) => length))).toBeLessThan(MB);
    expect(Buffer.concat(chunks).equals(expected)).toBe(true);
  });

  test.runIf(hasCommand("bzip2"))("zero padding is ignored", async () => {
    expect(await readLines("a.bz2", Buffer.concat([compressWith("bzip2", "a\n"), Buffer.alloc(512)]))).toEqual(["a"]);
  });
});

test.each([
  ["gzip", zlib.gzipSync],
  ["deflate", zlib.deflateSync],
])("%s reads concatenated streams and zero padding, and drops nothing else", async (codec, compress) => {
  const streams = [compress("a"), compress(""), compress("b")];
  for (const chunkBytes of [1, streams[0].length, KB]) {
    const read = (...tail) => decompress(codec, Buffer.concat([...streams, ...tail]), chunkBytes);
    expect(String(await read())).toBe("ab");
    expect(String(await read(Buffer.alloc(512)))).toBe("ab");
    await expect(read(Buffer.alloc(512), compress("c"))).rejects.toThrow("zero bytes");
    await expect(read(Buffer.from("text"))).rejects.toThrow();
  }
});

describe("zstd", () => {
  const WINDOW_DESCRIPTOR_OFFSET = 5;

  /** As `zstd --long` writes from a pipe: the header has the window size, and no content size. */
  function compressLong(content, windowLog) {
    const frame = zlib.zstdCompressSync(content, { params: { [zlib.constants.ZSTD_c_contentSizeFlag]: 0 } });
    frame[WINDOW_DESCRIPTOR_OFFSET] = (windowLog - 10) << 3;
    return frame;
  }
  const measureWindow = (bytes, scanBytes = MB) =>
    measureZstdWindow({ size: bytes.length, read: async (into, position) => bytes.copy(into, 0, position) }, scanBytes);
  const createLines = (megabytes) => Buffer.alloc(megabytes * MB, `${"x".repeat(KB - 1)}\n`);

  test("skippable frames are skipped", async () => {
    const frame = zlib.zstdCompressSync("a\n");
    expect(await readLines("a.zst", Buffer.concat([SKIPPABLE_FRAME, frame, SKIPPABLE_FRAME, frame]))).toEqual([
      "a",
      "a",
    ]);
  });

  test("a window occupies no more than the content, in whichever frame it is", async () => {
    const content = createLines(20);
    const small = zlib.zstdCompressSync("a\n");
    const sized = zlib.zstdCompressSync(content, { params: { [zlib.constants.ZSTD_c_windowLog]: 31 } });
    expect(await measureWindow(small)).toBe(2);
    expect(await measureWindow(sized)).toBe(20 * MB);
    expect(await measureWindow(compressLong(content, 31), 1)).toBe(20 * MB);
    expect(await measureWindow(compressLong(content, 24))).toBe(16 * MB);
    expect(await measureWindow(Buffer.concat([SKIPPABLE_FRAME, small, sized, small]))).toBe(20 * MB);
    expect(await measureWindow(compressLong(content, 31).subarray(0, 6))).toBe(0);
    expect(await measureWindow(Buffer.from("text"))).toBe(0);
  });

  test("a small file with a 2 GB window is read in a small memory budget", async () => {
    const { lines } = await runDefinition(COUNT_JOB, { "a.zst": compressLong("a\nb\n", 31) }, { memory: "96m" });
    expect(lines).toEqual(["lines\t2"]);
  });

  test("a window that cannot fit is rejected, with a memory size that works", async () => {
    const input = { "a.zst": compressLong("a\n", 31), "b.zst": compressLong(createLines(64), 31) };
    const { details } = await runDefinition(COUNT_JOB, input, { memory: "128m" }).catch((error) => error);
    expect(details).toMatchObject({
      kind: "usage",
      reason: expect.stringMatching(/64\.0 MB decompression window of .*b\.zst/),
    });
    const [memory] = details.remedy.match(/\d+m/);
    expect((await runDefinition(COUNT_JOB, input, { memory })).lines).toEqual([`lines\t${64 * KB + 1}`]);
  });

  test("windows reduce the number of workers", () => {
    const decoderWindows = Array.from({ length: 20 }, (_, index) => ({ path: `${index}.zst`, bytes: 128 * MB }));
    expect(planMemoryBudget(1024 * MB, 8).workerCount).toBe(8);
    expect(planMemoryBudget(1024 * MB, 8, { decoderWindows: decoderWindows.slice(0, 1) }).workerCount).toBe(8);
    expect(planMemoryBudget(1024 * MB, 8, { decoderWindows }).workerCount).toBe(3);
  });

  test("data that needs a dictionary is rejected with the command that reads it", async () => {
    const frame = Buffer.from("28b52ffd210702110000610a", "hex");
    await expect(readLines("a.zst", frame)).rejects.toThrow(/a\.zst: .* dictionary\n.*zstd -dc -D/);
  });
});
