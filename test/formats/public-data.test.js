import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { describe, expect, test } from "vitest";
import { csv } from "../../src/formats/csv/csv.ts";
import { lines } from "../../src/formats/lines.ts";
import { words } from "../../src/formats/words.ts";
import { t } from "../../src/types/t.ts";
import { isPublicDataAbsent, PUBLIC_DATA, readJson } from "../support/jobs.js";
import { readRecords } from "./text-support.js";

const readDataFile = (...path) => readFileSync(join(PUBLIC_DATA, ...path));
const listBaseNames = (directory, extension) =>
  readdirSync(join(PUBLIC_DATA, directory)).flatMap((name) => (name.endsWith(extension) ? name.split(".")[0] : []));
const createTextRecordType = (names) => t.record(Object.fromEntries(names.map((name) => [name, t.text])));
const sumNumbers = (numbers) => numbers.reduce((a, b) => a + b, 0);

function countValues(items) {
  const counts = new Map();
  for (const item of items) counts.set(item, (counts.get(item) ?? 0) + 1);
  return counts;
}

describe.skipIf(isPublicDataAbsent()).each([1, 7, 90])("public data in %i splits", (splitCount) => {
  const readAll = (format, bytes, badRecords) =>
    readRecords(format, bytes, { splitSize: Math.ceil(bytes.length / splitCount) || 1, badRecords });

  test("csv-spectrum", async () => {
    const names = listBaseNames("csv-spectrum", ".csv");
    expect(names).toHaveLength(11);
    for (const name of names) {
      const expected = readJson(PUBLIC_DATA, "csv-spectrum", `${name}.json`);
      const bytes = readDataFile("csv-spectrum", `${name}.csv`);
      expect(await readAll(csv(createTextRecordType(Object.keys(expected[0]))), bytes)).toEqual(expected);
      expect((await readAll(csv(t.row), bytes)).map((row) => row.toJSON())).toEqual(expected);
    }
  });

  test("W3C CSV on the Web", async () => {
    const names = listBaseNames("w3c-csvw", ".csv");
    expect(names).toHaveLength(9);
    for (const name of names) {
      const expected = readJson(PUBLIC_DATA, "w3c-csvw", `${name}.json`).tables[0].row.map((row) => row.describes[0]);
      const rows = await readAll(csv(t.row), readDataFile("w3c-csvw", `${name}.csv`));
      const omitEmptyCells = (row) =>
        Object.fromEntries(Object.entries(row.toJSON()).filter(([, cell]) => cell !== ""));
      expect(rows.map(omitEmptyCells)).toEqual(expected);
    }
  });

  test("Pollock", async () => {
    const [columns, ...source] = parse(readDataFile("pollock/clean/source.csv"));
    const names = listBaseNames("pollock/csv", ".csv");
    expect(names).toHaveLength(15);
    for (const name of names) {
      const options = { file_no_header: { header: false }, file_escape_char_0x5C: { escape: "\\" } }[name];
      const isCorrupt = name.startsWith("row_");
      const size = { file_one_data_row: 1, file_header_only: 0, file_no_payload: 0 }[name];
      const expected = isCorrupt ? source.toSpliced(4, 1) : source.slice(0, size);
      const bytes = readDataFile("pollock/csv", `${name}.csv`);
      for (const type of [createTextRecordType(columns), t.row]) {
        const badRecords = [];
        const records = await readAll(csv(type, options), bytes, badRecords);
        expect(
          records.map((record) => record.cells?.() ?? Object.values(record)),
          name,
        ).toEqual(expected);
        expect(badRecords, name).toEqual(isCorrupt ? [bytes.toString().split("\n")[5]] : []);
      }
    }
  });

  test("the One Billion Row Challenge's samples", async () => {
    const names = listBaseNames("1brc", ".out");
    expect(names).toHaveLength(12);
    const format = csv(t.tuple(t.text, t.decimal(1)), { delimiter: ";" });
    for (const name of names) {
      const stations = new Map();
      for (const [station, degrees] of await readAll(format, readDataFile("1brc", `${name}.txt`)))
        stations.getOrInsert(station, []).push(Math.round(degrees * 10));
      const summarize = (readings) => [
        Math.min(...readings),
        Math.round(sumNumbers(readings) / readings.length),
        Math.max(...readings),
      ];
      const entries = [...stations]
        .sort(([a], [b]) => (a < b ? -1 : 1))
        .map(
          ([station, readings]) =>
            `${station}=${summarize(readings)
              .map((tenths) => (tenths / 10).toFixed(1))
              .join("/")}`,
        );
      expect(`{${entries.join(", ")}}\n`).toBe(readDataFile("1brc", `${name}.out`).toString());
    }
  });

  test("an Apache log", async () => {
    const log = readDataFile("apache-access-log/access.log");
    const fields = (await readAll(lines(), log)).map((line) => line.split(" "));
    const clients = countValues(fields.map((line) => line[0]));
    expect([clients.size, clients.get("2001:db8::4"), clients.get("2001:db8::8")]).toEqual([1753, 482, 364]);
    const statuses = Object.fromEntries(countValues(fields.map((line) => line[8])));
    expect(statuses).toEqual({ 200: 9126, 206: 45, 301: 164, 304: 445, 403: 2, 404: 213, 416: 2, 500: 3 });
    expect(sumNumbers(fields.map((line) => Number(line[9]) || 0))).toBe(2_747_282_740);
    expect([...countValues(fields.map((line) => line[3].slice(1, 12))).values()]).toEqual([1632, 2893, 2896, 2579]);

    const badRecords = [];
    const format = csv(t.row, { header: false, delimiter: " ", escape: "\\" });
    expect(await readAll(format, log, badRecords)).toHaveLength(9999);
    expect(badRecords).toEqual([fields[8898].join(" ")]);
  });

  test("aircraft", async () => {
    const Plane = t.record({ manufacturer: t.text, model: t.text, seats: t.int, year: t.int.optional() });
    const planes = await readAll(csv(Plane, { nulls: ["NA"] }), readDataFile("nycflights13/planes.csv"));
    const [manufacturers, models, years] = ["manufacturer", "model", "year"].map((name) =>
      countValues(planes.map((p) => p[name])),
    );
    expect([planes.length, manufacturers.size, manufacturers.get("BOEING"), models.size]).toEqual([
      3322, 35, 1630, 127,
    ]);
    expect([sumNumbers(planes.map(({ seats }) => seats)), years.get(null)]).toEqual([512_639, 70]);
  });

  test("Alice, and the Analects", async () => {
    const alice = await readAll(words(), readDataFile("gutenberg/11-0.txt"));
    const counts = countValues(alice);
    expect([alice.length, counts.size, counts.get("the"), counts.get("and")]).toEqual([29_465, 6018, 1664, 780]);
    expect(await readAll(lines(), readDataFile("gutenberg/11-0.txt"))).toHaveLength(3736);
    const analects = await readAll(lines(), readDataFile("gutenberg/23839-0.txt"));
    const characters = countValues(analects.join(""));
    expect([analects.length, characters.get("子"), characters.get("曰")]).toEqual([1037, 980, 759]);
  });
});
