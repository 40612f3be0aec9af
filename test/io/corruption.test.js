import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { lines, MapshardError, parquet, sequenceFile, t } from "mapshard";
import { expect, test } from "vitest";
import { queryDuckDb, readAllRecords } from "../support/formats.js";
import { createTempDirectory, HADOOP } from "../support/jobs.js";

const numRuns = Number(process.env.CORRUPTION_RUNS ?? 60);
const FORMATS = join(HADOOP, "formats");

/** An arbitrary that overwrites a few bytes, with values that make lengths huge or negative, and may truncate the file. */
const createCorruptions = (original) => {
  const offset = fc.noBias(fc.nat(original.length - 1));
  const run = fc.tuple(
    offset,
    fc.oneof(fc.nat(255), fc.constantFrom(0, 0x7f, 0x80, 0xff)),
    fc.integer({ min: 1, max: 4 }),
  );
  return fc
    .tuple(fc.array(run, { maxLength: 2 }), fc.option(offset, { freq: 2 }))
    .map(([runs, truncatedLength]) => {
      const bytes = Buffer.from(original);
      for (const [at, byte, length] of runs) bytes.subarray(at, at + length).fill(byte);
      return bytes.subarray(0, truncatedLength ?? bytes.length);
    })
    .filter((bytes) => !bytes.equals(original));
};

/** Any failure must be a `MapshardError` for the file. With `hasChecksum`, a read that succeeds must return the original records. */
async function checkCorruptReads(name, original, format, hasChecksum = false) {
  const path = join(createTempDirectory({ [name]: original }), name);
  const expected = await readAllRecords(path, format);
  const property = fc.property(createCorruptions(original), async (bytes) => {
    writeFileSync(path, bytes);
    const result = await readAllRecords(path, format).catch((error) => error);
    if (result instanceof Error) {
      expect(result).toBeInstanceOf(MapshardError);
      expect(result.details.file).toBe(path);
      expect(result.details.reason).not.toMatch(/^\w*Error\b/);
    } else if (hasChecksum) expect(result).toEqual(expected);
  });
  await fc.assert(property, { seed: 4, numRuns });
}

test.each(["gz", "deflate", "bz2", "snappy", "lz4"])("corrupt .%s text", (suffix) => {
  const name = `sample.txt.${suffix}`;
  return checkCorruptReads(
    name,
    readFileSync(join(FORMATS, "text", name)),
    lines(),
    !["snappy", "lz4"].includes(suffix),
  );
});

test.each(["gz", "deflate", "bz2", "snappy", "lz4"])(
  "a .%s stream that is truncated anywhere fails",
  async (suffix) => {
    const original = readFileSync(join(FORMATS, `text/sample.txt.${suffix}`));
    const path = join(createTempDirectory(), `truncated.${suffix}`);
    for (let length = 1; length < original.length; length += length < 20 || length > original.length - 60 ? 1 : 37) {
      writeFileSync(path, original.subarray(0, length));
      await expect(readAllRecords(path, lines()), `${length} bytes`).rejects.toThrow(/is truncated|is corrupt/);
    }
  },
);

const sequenceFiles = readdirSync(join(FORMATS, "sequencefile")).filter((name) => /^text-int.*seq$/.test(name));
test.each(sequenceFiles)("corrupt %s", (name) =>
  checkCorruptReads(name, readFileSync(join(FORMATS, "sequencefile", name)), sequenceFile(t.text, t.int)),
);

test.each(["uncompressed", "uncompressed, parquet_version v2", "snappy", "zstd", "lz4_raw"])(
  "corrupt Parquet, %s",
  async (codec) => {
    const path = join(createTempDirectory(), "original");
    await queryDuckDb(`copy (select n, 'k' || n % 3 as key, 'é' || n as note, if(n % 4 = 0, null, n / 2) as half, [n % 2] as list,
    date '2020-01-01' + n::int as day, n::decimal(30,2) as amount from range(60) t(n)) to '${path}' (format parquet, compression ${codec})`);
    const Row = t.record({
      n: t.long,
      key: t.text,
      note: t.text,
      half: t.double.optional(),
      list: t.array(t.int),
      day: t.date,
      amount: t.decimal(2),
    });
    await checkCorruptReads("data", readFileSync(path), parquet(Row));
  },
);
