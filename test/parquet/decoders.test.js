import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import * as fc from "fast-check";
import { ByteWriter } from "hyparquet-writer/src/bytewriter.js";
import { deltaBinaryPack, deltaByteArray, deltaLengthByteArray } from "hyparquet-writer/src/delta.js";
import { snappyUncompress } from "hysnappy";
import { parquet, t } from "mapshard";
import { expect, test } from "vitest";
import { readValues } from "../../src/formats/parquet/read/encodings.ts";
import { getDecompressor } from "../../src/formats/parquet/read/page-codecs.ts";
import { HybridDecoder } from "../../src/formats/parquet/rle-hybrid.ts";
import { decodeSnappy, loadSnappyEncoder } from "../../src/io/compression/snappy.ts";
import { PADDING_BYTES } from "../../src/util/bytes.ts";
import { readRecordsInSplits } from "../support/formats.js";
import { readFixture, writeWithDuckDb } from "./support.js";

test("fastparquet's raw blocks under the codec name LZ4 are read", async () => {
  const rows = await readRecordsInSplits(parquet(t.record({ n: t.int })), readFixture("fastparquet-lz4"));
  expect(rows).toEqual(Array.from({ length: 500 }, (_, n) => ({ n })));
});

/** An LZ4 block of fewer than 15 literals. */
const encodeLiterals = (text) => Buffer.concat([Buffer.of(text.length << 4), Buffer.from(text)]);
const encodeLength = (length) => Buffer.of(0, 0, 0, length);
const encodeHadoopBlock = (...chunks) =>
  Buffer.concat([
    encodeLength(chunks.join("").length),
    ...chunks.flatMap((chunk) => [encodeLength(chunk.length + 1), encodeLiterals(chunk)]),
  ]);

test("an LZ4 page may be a raw block, or Hadoop's blocks of any number of chunks", () => {
  const decompress = getDecompressor("LZ4");
  const pages = [
    encodeLiterals("abcdef"),
    encodeHadoopBlock("abcdef"),
    Buffer.concat([encodeHadoopBlock("ab", "cd"), encodeHadoopBlock("ef"), encodeHadoopBlock()]),
  ];
  expect(pages.map((page) => decompress(page, 6).toString())).toEqual(Array(3).fill("abcdef"));
  expect(() => decompress(encodeHadoopBlock("abcdef").subarray(0, -1), 6)).toThrow("LZ4");
});

test("dictionary indexes of any width are decoded, from bit-packed and RLE runs", async () => {
  const MAX_INDEX = 2 ** 31 - 1;
  const toBytes = (bits, length) => Array.from({ length }, (_, index) => Number((bits >> BigInt(8 * index)) & 255n));
  const property = fc.property(
    fc.integer({ min: 1, max: 32 }),
    fc.array(fc.nat(), { minLength: 16, maxLength: 16 }),
    (width, seeds) => {
      const values = seeds.map((seed) => seed % 2 ** width);
      const bits = values.reduceRight((packed, value) => (packed << BigInt(width)) | BigInt(value), 0n);
      const bytes = [
        (2 << 1) | 1,
        ...toBytes(bits, 2 * width),
        3 << 1,
        ...toBytes(BigInt(values[0]), Math.ceil(width / 8)),
      ];
      const decoded = new Int32Array(19);
      const padded = Buffer.alloc(bytes.length + PADDING_BYTES).fill(Buffer.from(bytes));
      const decoder = new HybridDecoder().load(padded.subarray(0, bytes.length), decoded.length, width, MAX_INDEX);
      const expected = [...values, ...Array(3).fill(values[0])];
      const start = seeds[0] % decoded.length;
      decoder.readRange(start, decoded, start, decoded.length);
      decoder.readRange(0, decoded, 0, start);
      expect([...decoded]).toEqual(expected);
      const positions = Int32Array.from(expected, (_, index) => (seeds[index % 16] % 3 === 0 ? -1 : index));
      const expectedAtPositions = Array.from(positions, (position) => expected[position] ?? 7);
      decoder.readPositions(positions, Int32Array.from(expected.keys()), 0, positions.length, 7);
      expect([...positions]).toEqual(expectedAtPositions);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});

test.each(["lz4_raw", "zstd, parquet_version v2"])(
  "%s pages are decoded correctly after V8 has optimized their decoders",
  async (codec) => {
    const rowCount = 100_000;
    const sql = `select md5(n::text) || n as text, if(n % 7 = 0, null, n % 300) as code, range(n % 3) as list from range(${rowCount}) t(n)`;
    const bytes = readFileSync(await writeWithDuckDb(sql, `, row_group_size 2048, compression ${codec}`));
    const rows = await readRecordsInSplits(
      parquet(t.record({ text: t.text, code: t.int.optional(), list: t.array(t.int) })),
      bytes,
    );
    const formatExpected = (n) => `${hash("md5", String(n))}${n} ${n % 7 ? n % 300 : null} ${[0, 1].slice(0, n % 3)}`;
    expect(rows.length).toBe(rowCount);
    expect(rows.findIndex(({ text, code, list }, n) => `${text} ${code} ${list}` !== formatExpected(n))).toBe(-1);
  },
);

test("a Snappy block is decoded, and a corrupt one throws or gives what the reference decoder gives", async () => {
  const encode = await loadSnappyEncoder();
  const repeats = fc.array(fc.tuple(fc.uint8Array({ maxLength: 90, size: "max" }), fc.nat(9), fc.nat(40)), {
    maxLength: 30,
  });
  const property = fc.property(repeats, fc.nat(), fc.nat(255), (parts, seed, byte) => {
    const chunks = parts.flatMap(([bytes, length, count]) => [bytes, ...Array(count).fill(bytes.subarray(0, length))]);
    const original = Buffer.concat([Buffer.of(1), ...chunks, ...chunks.slice(0, 9)]);
    const block = Buffer.from(encode(original));
    expect(decodeSnappy(block, original.length).equals(original)).toBe(true);
    expect(() => decodeSnappy(block.subarray(0, seed % block.length), original.length)).toThrow("Snappy");
    block[seed % block.length] = byte;
    let decoded;
    try {
      decoded = decodeSnappy(block, original.length);
    } catch (error) {
      expect(error.message).toContain("Snappy");
      return;
    }
    expect(decoded.equals(snappyUncompress(block, decoded.length))).toBe(true);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a Snappy block of numbers is decoded, whose literals and copies alternate", async () => {
  const encode = await loadSnappyEncoder();
  const property = fc.property(fc.integer({ min: 1, max: 50 }), fc.integer({ min: 1, max: 9 }), (bits, repeatCount) => {
    const createNumber = (_, index) =>
      BigInt.asUintN(bits, BigInt(Math.floor(index / repeatCount)) ** 3n * 2654435761n);
    const original = Buffer.from(BigUint64Array.from({ length: 5000 }, createNumber).buffer);
    return decodeSnappy(encode(original), original.length).equals(original);
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});

const createIntegerArbitrary = (bits) =>
  fc.integer({ min: 1, max: bits }).chain((width) => {
    const limit = 2n ** BigInt(width - 1);
    return fc.array(fc.bigInt(-limit, limit - 1n), { minLength: 1, maxLength: 300, size: "max" });
  });
const TEXTS = fc.array(fc.string({ unit: fc.constantFrom("a", "é", "x".repeat(40)) }), {
  minLength: 1,
  maxLength: 200,
  size: "max",
});

test.each([
  ["DELTA_BINARY_PACKED", "INT32", deltaBinaryPack, createIntegerArbitrary(32).map((values) => values.map(Number))],
  ["DELTA_BINARY_PACKED", "INT64", deltaBinaryPack, createIntegerArbitrary(64)],
  ["DELTA_LENGTH_BYTE_ARRAY", "BYTE_ARRAY", deltaLengthByteArray, TEXTS],
  ["DELTA_BYTE_ARRAY", "BYTE_ARRAY", deltaByteArray, TEXTS],
])("%s values of the type %s are decoded", async (encoding, type, encode, arbitrary) => {
  const property = fc.property(arbitrary, (values) => {
    const writer = new ByteWriter();
    encode(writer, type === "BYTE_ARRAY" ? values.map((text) => Buffer.from(text)) : values);
    const page = Buffer.concat([Buffer.from(writer.getBuffer())], writer.offset + PADDING_BYTES).subarray(
      0,
      writer.offset,
    );
    const decoded = readValues(page, encoding, values.length, { type }, "sequential");
    expect(values.map((_, index) => decoded.at(index)).join()).toBe(values.join());
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
});
