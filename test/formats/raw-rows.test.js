import { csv, defineJob, t, testJob } from "mapshard";
import { expect, test } from "vitest";
import { createJobSource, createTempDirectory, runCli, runDefinition } from "../support/jobs.js";

const BY_CITY = `input: csv(t.row), key: t.text, value: t.row, map: (row, emit) => emit(row.get("city"), row)`;

test("rows keep their bytes, and every part file has the header, even an empty one", async () => {
  const { text } = await runDefinition(
    `${BY_CITY}, partition: byList(["Oslo", "Rome"])`,
    '"City";note\r\nRome; 007 \r\n"Oslo";"a ""b""\nc"\r\nRome;=1+1\r\n',
  );
  expect(text).toMatchObject({
    "part-r-00000": '"City";note\n"Oslo";"a ""b""\nc"\n',
    "part-r-00001": '"City";note\nRome; 007 \nRome;=1+1\n',
    "part-r-00002": '"City";note\n',
  });
});

test("a part file that several tasks write has one header", async () => {
  const rows = Array.from({ length: 20_000 }, (_, n) => `c${String(n).padStart(5, "0")},${"x".repeat(1000)}\n`);
  const { text, tasks } = await runDefinition(BY_CITY, `city,note\n${rows.toReversed().join("")}`);
  expect(tasks.filter(({ label }) => label.includes(", range")).length).toBeGreaterThan(1);
  expect(text["part-r-00000"] === `city,note\n${rows.join("")}`).toBe(true);
});

test("files in another order or dialect are rewritten to match the first file's header", async () => {
  const { text } = await runDefinition(BY_CITY, {
    0: "",
    a: "city,n\nb,1\n",
    b: "N;City\n1,5;a\n",
    c: "city,n\nc,3,\nd,4,\n",
  });
  expect(text["part-r-00000"]).toBe('city,n\na,"1,5"\nb,1\nc,3\nd,4\n');
});

test("files with other columns are rejected", async () => {
  await expect(runDefinition(BY_CITY, { a: "city,n\nb,1\n", b: "city,m\na,2\n" })).rejects.toThrow(
    /in\/b line 1: this file's columns are "city", "m", but the first file's are "city", "n"/,
  );
});

test("the error for an unknown column lists the columns", async () => {
  await expect(runDefinition(BY_CITY, "town,n\nb,1\n")).rejects.toThrow(
    /no column "city"[\s\S]*Its columns are "town", "n"/,
  );
});

test("rows stay valid in reduce, and reach a later stage with their header", async () => {
  const { text } = await runDefinition(
    `const latest = defineJob({ ${BY_CITY}, output: csv(t.row),
       reduce: (city, rows, emit) => emit(city, rows.toArray().at(-1)) });
     export default defineJob({ input: from(latest), key: t.int, value: t.row,
       map: ({ value }, emit) => emit(Number(value.get("n")), value) });`,
    "city,n\na,1\nb,2\na,3\n",
  );
  expect(text["part-r-00000"]).toBe("city,n\nb,2\na,3\n");
});

test("a row can be a key, and be written in another dialect", async () => {
  const distinct = defineJob({
    input: csv(t.row),
    key: t.row,
    value: t.none,
    map: (row, emit) => emit(row, null),
    reduce: (row, _values, emit) => emit(null, row),
    output: csv(t.row, { delimiter: "\t" }),
  });
  const { files } = await testJob(distinct, { text: 'a,b\n2,"x,y"\n1,z\n2,"x,y"\n' });
  expect(files["part-r-00000"]).toBe("a\tb\n1\tz\n2\tx,y\n");
});

test("the default output writes rows below their header", async () => {
  const job = defineJob({ input: csv(t.row), reducers: 0, map: (row, emit) => emit(null, row) });
  expect((await testJob(job, { text: "a,b\n1,2\n" })).files["part-m-00000"]).toBe("a,b\n1,2\n");
  await expect(testJob(job, [{ a: "1" }])).rejects.toThrow("Give testJob { text");
});

test("rows that a reduce emits need no output, and are printed under one header", async () => {
  const createJob = (body) => `${BY_CITY}, partition: byList(["none", "Oslo"]), reduce(city, rows, emit) { ${body} }`;
  const input = "city,n\nRome,01\nOslo,2\n";
  const cwd = createTempDirectory({
    "job.ts": createJobSource(
      `export default defineJob({ ${createJob("for (const row of rows) emit(city, row);")} });`,
    ),
    input,
  });
  expect(runCli(cwd, ["run", "job.ts", "input", "-o", "-"]).stdout).toBe("city,n\nOslo,2\nRome,01\n");
  expect((await runDefinition(createJob("emit(city, 1);"), input)).lines).toEqual(["Oslo\t1", "Rome\t1"]);
  await expect(runDefinition(createJob("emit(city, 1); emit(city, ...rows);"), input)).rejects.toThrow(
    "t.row values and other values",
  );
});
