import { existsSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { parse } from "csv-parse/sync";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { createTempDirectory, readFiles, runCli } from "../support/jobs.js";

/** `input` is the content of one file, or of several by name. Returns the output files, or the exit status and stderr. */
function runCommand(commandLine, input, options) {
  const files = typeof input === "string" || input instanceof Uint8Array ? { data: input } : input;
  const cwd = createTempDirectory(files);
  const { status, stderr } = runCli(
    cwd,
    [...commandLine.split(" "), ...Object.keys(files), "-o", "out", "--quiet"],
    options,
  );
  if (status !== 0) return { status, stderr, hasOutput: existsSync(join(cwd, "out")) };
  const { _SUCCESS, ...partFiles } = readFiles(join(cwd, "out"));
  return partFiles;
}

const runSingleFileCommand = (...args) => {
  const result = runCommand(...args);
  return result["part-r-00000"] ?? result;
};
const matchFailure = (status, ...words) => ({
  status,
  hasOutput: false,
  stderr: expect.stringMatching(new RegExp(words.map((word) => word.replace(/[.[\]()]/g, "\\$&")).join(".*"), "s")),
});
const joinLines = (lines) => lines.map((row) => `${row}\n`).join("");

const HEADER = 'id,"Region",amount\n';
const ROWS = ["1,north, 10.50\n", '"2","so""uth",9\n', '3,"two\nlines",\n', '4,"north",-1e1\n', "5,,9.0\n"];
const SALES = HEADER + ROWS.join("");
const formatSales = (...ids) => HEADER + ids.map((id) => ROWS[id - 1]).join("");

const EVENTS = [
  '{"user":"b","n":10,"tags":{"user":"x"}}',
  '{ "n" : 9.50 , "user" : "\\u0061" }',
  '{"\\u0075ser":"a","n":"1"}',
  '{"user":null}',
  '{"n":2}',
];
const formatEvents = (...indexes) => joinLines(indexes.map((place) => EVENTS[place]));

test.each([
  ["split --by region", /region=north .* "north"\n/],
  ["count", /part-r-00000 .* all rows\n/],
])("the summary of %s labels its keys with the user's values", (commandLine, row) => {
  expect(runCli(createTempDirectory({ data: SALES }), [...commandLine.split(" "), "data", "-o", "out"]).stderr).toMatch(
    row,
  );
});

describe("split", () => {
  test("writes each value's rows verbatim, below the header", () => {
    expect(runCommand("split --by region", SALES)).toEqual({
      "region=north/part-r-00000": formatSales(1, 4),
      "region=so%22uth/part-r-00000": formatSales(2),
      "region=two%0Alines/part-r-00000": formatSales(3),
      "region=__HIVE_DEFAULT_PARTITION__/part-r-00000": formatSales(5),
    });
  });

  test("splits JSON Lines by a field of the outer object, with any escapes or spacing", () => {
    expect(runCommand("split --by user", `${joinLines(EVENTS)}\n`)).toEqual({
      "user=a/part-r-00000": formatEvents(1, 2),
      "user=b/part-r-00000": formatEvents(0),
      "user=__HIVE_DEFAULT_PARTITION__/part-r-00000": formatEvents(3, 4),
    });
  });

  test("reorders the columns of later files to match the first, and rejects unrelated columns", () => {
    const files = { a: "k,v\nx,1\n", b: "", "c.gz": gzipSync('V;k\r\n"2,5";x\r\n') };
    expect(runCommand("split --by k", files)).toEqual({ "k=x/part-r-00000": 'k,v\nx,1\nx,"2,5"\n' });
    expect(runCommand("split --by k", { ...files, d: "j,w\nx,3\n" })).toEqual(matchFailure(1, "d: ", '"j", "w"'));
  });
});

describe("sort", () => {
  test.each([
    ["amount", [3, 4, 2, 5, 1]],
    ["amount:desc", [1, 2, 5, 4, 3]],
    ["amount:text", [3, 1, 4, 2, 5]],
    ["region:desc,amount:number", [3, 2, 4, 1, 5]],
    ["amount --by id:desc", [3, 4, 5, 2, 1]],
  ])("--by %s", (by, ids) => {
    expect(runSingleFileCommand(`sort --by ${by}`, SALES)).toBe(formatSales(...ids));
  });

  test("sorts JSON Lines, with absent fields first", () => {
    expect(runSingleFileCommand("sort --by n", joinLines(EVENTS))).toBe(formatEvents(3, 2, 4, 1, 0));
  });

  test("finds a field among any others, as JSON.parse does", async () => {
    const text = fc.string({ unit: fc.constantFrom(...'ak"\\\n,:} é😀\0'), maxLength: 4 });
    const object = fc.tuple(fc.dictionary(text, fc.jsonValue({ maxDepth: 2 }), { maxKeys: 4 }), text, fc.boolean());
    const lines = (await fc.sample(object, { seed: 3, numRuns: 1000 })).map(([others, k, isSpaced]) => {
      const commandLine = JSON.stringify({ ...others, k, z: { k: "inner" } }, null, isSpaced ? "\t" : "");
      return commandLine.replaceAll("\n", " ");
    });
    const getKey = (commandLine) => Buffer.from(JSON.parse(commandLine).k);
    const sorted = lines.toSorted((a, b) => Buffer.compare(getKey(a), getKey(b)));
    expect(runSingleFileCommand("sort --by k:text --split-size 20k", joinLines(lines))).toBe(joinLines(sorted));
  });

  test("orders numbers of any length by their exact value, and is stable", async () => {
    const digits = fc.string({ unit: fc.constantFrom(..."0019"), maxLength: 22 });
    const numberFields = fc
      .tuple(fc.constantFrom("", "-", "+"), digits, fc.option(digits), fc.option(fc.integer({ min: -25, max: 25 })))
      .filter(([, integer, fraction]) => integer || fraction);
    const numbers = (await fc.sample(numberFields, { seed: 1, numRuns: 3000 })).map(
      ([sign, integer, fraction, exponent], id) => ({
        row: `${sign}${integer}${fraction === null ? "" : `.${fraction}`}${exponent === null ? "" : `e${exponent}`},${id}`,
        value: BigInt(`${sign}${integer}${fraction ?? ""}`) * 10n ** BigInt(50 + exponent - (fraction ?? "").length),
      }),
    );
    const input = joinLines(["n,id", ...numbers.map(({ row }) => row)]);
    for (const [by, direction] of [
      ["n:number", 1],
      ["n:desc", -1],
    ]) {
      const sorted = numbers.toSorted((a, b) => direction * Number(a.value - b.value));
      expect(runSingleFileCommand(`sort --by ${by} --split-size 9k`, input)).toBe(
        joinLines(["n,id", ...sorted.map(({ row }) => row)]),
      );
    }
  });

  test("puts text after numbers, by its bytes, and rejects it under :number", () => {
    const input = "v\n😀\n～\nb\n10\n1.2.3\n-\nB\n9\n";
    expect(runSingleFileCommand("sort --by v", input)).toBe("v\n9\n10\n-\n1.2.3\nB\nb\n～\n😀\n");
    expect(runSingleFileCommand("sort --by v:number", input)).toEqual(
      matchFailure(1, "data line 2", 'column "v", expected a number'),
    );
  });

  test("rejects a number with a comma instead of sorting it as text", () => {
    const input = "k;v\na;10,5\nb;9,25\nc;NA\nd;1.000\n";
    expect(runSingleFileCommand("sort --by v", input)).toEqual(matchFailure(1, "data line 2", "--decimal ,", ":text"));
    const sorted = runSingleFileCommand("sort --by v:number --decimal , --thousands . --nulls NA", input);
    expect(sorted).toBe("k;v\nc;NA\nb;9,25\na;10,5\nd;1.000\n");
  });

  test("takes each column's type, and the order of dates, from the command line", () => {
    const input = "file,at:date\nb10,01/02/2024\nb9,02/01/2024\nb10,11/12/2023\n";
    expect(runSingleFileCommand("sort --by at\\:date", input)).toEqual(
      matchFailure(1, "line 2", "--date-order dmy or --date-order mdy"),
    );
    expect(runSingleFileCommand("sort --by file:natural,at\\:date:date:desc --date-order dmy", input)).toBe(
      "file,at:date\nb9,02/01/2024\nb10,01/02/2024\nb10,11/12/2023\n",
    );
    expect(runSingleFileCommand("sort --by file --date-order ddmm", input)).toEqual(
      matchFailure(2, "--date-order must be"),
    );
  });

  test("infers one type for all splits, files and parts", () => {
    const versions = Array.from({ length: 3000 }, (_, index) => `1.${index}${index > 2900 ? ".1" : ""}`);
    const [first, second] = [versions.slice(1500), versions.slice(0, 1500)].map((half) =>
      joinLines(["v", ...half.toReversed()]),
    );
    const partFiles = runCommand("sort --by v --split-size 2k --reducers 3", { a: first, b: second });
    expect(Object.values(partFiles).join("").replaceAll("v\n", "")).toBe(joinLines(versions));
  });

  test("infers the type of a column of standard input", () => {
    const dates = Array.from({ length: 120_000 }, (_, index) => `${2000 + (index % 20)}/${1 + (index % 12)}/1`);
    const sorted = dates.toSorted((a, b) => Date.parse(a) - Date.parse(b));
    expect(
      runSingleFileCommand("sort - --by d", {}, { input: joinLines(["d", ...dates]) }) === joinLines(["d", ...sorted]),
    ).toBe(true);
  });

  test("sorts codes and phrases with digits in them as text", () => {
    const cells = ["$5 off", "(212)", "(212) 555-0100", "1, 2", "2024-03-01", "555-", "北京1"];
    expect(runSingleFileCommand("sort --by v --delimiter tab", joinLines(["v", ...cells.toReversed()]))).toBe(
      joinLines(["v", ...cells]),
    );
  });

  test("sorts more than fits in memory, into part files in total order", () => {
    const inputRows = Array.from({ length: 150_000 }, (_, id) => [(id * 7919) % 1000, id, '"a\nb"', "x".repeat(60)]);
    const partFiles = Object.values(
      runCommand("sort --by k --reducers 3 --memory 90m", joinLines(["k,id,a,b", ...inputRows])),
    );
    expect(partFiles.map((part) => part.slice(0, 9))).toEqual(Array(3).fill("k,id,a,b\n"));
    const isSorted =
      partFiles.map((part) => part.slice(9)).join("") === joinLines(inputRows.sort((a, b) => a[0] - b[0]));
    expect(isSorted).toBe(true);
  });

  test("reads standard input, and numbers the columns where there is no header", () => {
    const input = "b\t2\na\t10\n";
    expect(runSingleFileCommand("sort - --by 2:desc --no-header", {}, { input })).toBe("a\t10\nb\t2\n");
    expect(runSingleFileCommand("sort --by 1", input)).toEqual(matchFailure(2, "add --no-header"));
  });
});

describe("count", () => {
  test("writes each group's statistics in the requested order, and skips blanks", () => {
    expect(
      runSingleFileCommand("count --by region --max amount --sum amount,id --mean amount --min Amount", SALES),
    ).toBe(
      joinLines([
        "region,count,amount_max,amount_sum,id_sum,amount_mean,Amount_min",
        ",1,9,9,5,9,9",
        "north,2,10.5,0.5,5,0.25,-10",
        '"so""uth",1,9,9,2,9,9',
        '"two\nlines",1,,,3,,',
      ]),
    );
  });

  test("groups by the original text of a JSON value, regardless of the other fields", () => {
    const others = ['"n":0', '"caf\\u00e9":0', '"o":{"\\u00e9":[]}', `"deep":${"[".repeat(99)}${"]".repeat(99)}`];
    const lines = others.flatMap((other) => [`{"p":1.0,${other}}`, ` { ${other} , "\\u0070" : 1.0 } `]);
    expect(runSingleFileCommand("count --by p", joinLines([...lines, "\ufeff{}"]))).toBe("p,count\n,1\n1.0,8\n");
  });

  test("counts all rows, or by several columns, or JSON Lines", () => {
    expect(runSingleFileCommand("count --max id", HEADER)).toBe("count,id_max\n0,\n");
    expect(runSingleFileCommand("count", SALES)).toBe("count\n5\n");
    expect(runSingleFileCommand("count --by a,b\\,c", 'a,"b,c"\n"x""","y"""\nx,z\n"x""","y"""\n')).toBe(
      'a,"b,c",count\nx,z,1\n"x""","y""",2\n',
    );
    expect(runSingleFileCommand("count --by user --sum n", joinLines(EVENTS))).toBe(
      "user,count,n_sum\n,2,2\na,2,10.5\nb,1,10\n",
    );
  });

  test("agrees with decimal arithmetic, however the input is split", async () => {
    const sale = fc.tuple(fc.constantFrom("a", "é", "b,", "c\t"), fc.bigInt(-(10n ** 14n), 10n ** 14n));
    const sales = await fc.sample(sale, { seed: 2, numRuns: 2000 });
    const formatUnits = (units) =>
      `${units < 0 ? "-" : ""}${String(units < 0 ? -units : units)
        .padStart(5, "0")
        .replace(/\d{4}$/, ".$&")}`;
    const input = joinLines(["k,v", ...sales.map(([key, units]) => `"${key}",${formatUnits(units)}`)]);
    const expected = ["a", "b,", "c\t", "é"].map((key) => {
      const groupUnits = sales.filter(([saleKey]) => saleKey === key).map(([, units]) => units);
      const statistics = [groupUnits.reduce((a, b) => a + b), groupUnits.toSorted((a, b) => Number(a - b))[0]];
      return [key, String(groupUnits.length), ...statistics.map((units) => formatUnits(units).replace(/\.?0*$/, ""))];
    });
    expect(parse(runSingleFileCommand("count --by k --sum v --min v --split-size 2k", input)).slice(1)).toEqual(
      expected,
    );
  });

  test("distinguishes a sum of zero from a sum of no values", () => {
    const input = "k,v\nblank,\nzero,-0\nblank,\nlong,0.1234567\nzero,\nlong,1.5\nblank,\neven,-1\neven,1\n";
    expect(runSingleFileCommand("count --by k --sum v --split-size 12", input)).toBe(
      "k,count,v_sum\nblank,3,\neven,2,0\nlong,2,1.6234567\nzero,2,0\n",
    );
  });

  test("rejects a value that is not a number", () => {
    expect(runSingleFileCommand("count --sum v", "k,v\na,1\nb,NA\n")).toEqual(
      matchFailure(1, "data line 3", '--nulls "NA"'),
    );
  });

  test("keeps large and long numbers exact through the shuffle", () => {
    const input = joinLines(["v", ...Array(500).fill("9007199254740993\n1e-25"), "9007199254740992.5"]);
    expect(runSingleFileCommand("count --sum v --max v --min v --split-size 1k", input)).toBe(
      "count,v_sum,v_max,v_min\n1001,4512606826625237492.50000000000000000000005,9007199254740993,1e-25\n",
    );
  });

  test("escapes a value that a spreadsheet would evaluate as a formula", () => {
    expect(runSingleFileCommand("count --by k", "k,v\n=1+1,1\n")).toBe('k,count\n"\'=1+1",1\n');
  });
});

describe.each(["split", "sort", "count"])("%s", (name) => {
  test("lists the available columns for an unknown one", () => {
    expect(runCommand(`${name} --by regoin`, SALES)).toEqual(
      matchFailure(2, 'no column "regoin"', '"id", "Region", "amount"'),
    );
    expect(runCommand(`${name} --by usr`, joinLines(EVENTS))).toEqual(
      matchFailure(2, 'field "usr"', '"user", "n", "tags"'),
    );
  });

  test("names the line of a malformed row", () => {
    expect(runCommand(`${name} --by a`, "a,b\n1,2\n3\n")).toEqual(matchFailure(1, "data line 3", "expected 2 fields"));
    expect(runCommand(`${name} --by a`, '{"a":1}\n{"a":2,}\n')).toEqual(matchFailure(1, "data line 2", "not JSON"));
  });
});

describe("common invocations", () => {
  test("a minus sorts in descending order, as in sortBy", () => {
    expect(runSingleFileCommand("sort --by -n", "k,n\na,1\nb,2\n")).toBe("k,n\nb,2\na,1\n");
    expect(runSingleFileCommand("sort --by -n:asc", '{"-n":2}\n{"-n":1}\n')).toBe('{"-n":1}\n{"-n":2}\n');
  });

  test("the named columns find the header below a title, but never in the data", () => {
    expect(runSingleFileCommand("sort --by n", "Sales, 2024\n\nk;N;x\nb;2;\na;1;\n")).toBe("k;N;x\na;1;\nb;2;\n");
    expect(runSingleFileCommand("count --by b", "k,n\na,1\nb,2\nc,3\n")).toEqual(matchFailure(2, 'no column "b"'));
  });

  test.each(["Sales", "Sales,,\nby Ann, today"])("a mistyped column is named below the title %j", (title) => {
    const sheet = `${title}\n\nk,n,x\na,1,\nb,2,\n`;
    expect(runSingleFileCommand("count --by k --sum typo", sheet)).toEqual(
      matchFailure(2, 'no column "typo"', 'are "k", "n", "x".'),
    );
  });

  test("a total row is not counted twice, and the hint names a flag", () => {
    const sheet = "k,n\na,1\nb,2\nTotal,3\n";
    expect(runSingleFileCommand("count --sum n", sheet)).toBe("count,n_sum\n2,3\n");
    const ambiguous = "k,n\na,10\nb,25\nc,7\n,42\n";
    expect(runSingleFileCommand("count --sum n", ambiguous)).toEqual(matchFailure(1, "line 5", "--keep-total"));
    expect(runSingleFileCommand("count --sum n --max-bad-records 1", ambiguous)).toBe("count,n_sum\n3,42\n");
    expect(runSingleFileCommand("count --sum n --keep-total", sheet)).toBe("count,n_sum\n3,6\n");
  });
});

test("composed and decomposed characters are one value to count and split", () => {
  for (const name of ["Köln", "서울", "ガイド"]) {
    const input = `k,n\n${name.normalize("NFD")},1\n${name},1\n`;
    expect(runSingleFileCommand("count --by k,n", input)).toBe(`k,n,count\n${name},1,2\n`);
    expect(Object.values(runCommand("split --by k", input))).toEqual([input]);
  }
});

test("a space after a comma is not part of a column's name", () => {
  const cwd = createTempDirectory({ data: "a,b\n1,2\n" });
  expect(runCli(cwd, ["count", "data", "--by", "a, b", "-o", "-"]).stdout).toBe("a,b,count\n1,2,1\n");
});

test.each([
  ["count --decimal x", "a\n1\n", "--decimal must be"],
  ["count --thousands .", "a\n1\n", "--thousands and --decimal must differ"],
  ["count --skip 1", '// exported\n{"a":2}\n', "--skip is for CSV"],
])("%s is rejected with a message that names its flags", (commandLine, input, words) => {
  expect(runCommand(commandLine, input)).toEqual(matchFailure(2, words));
});

test("a line of JSON above a CSV file can be skipped", () => {
  expect(runSingleFileCommand("count --sum n --skip 1", '{"source":"till"}\nid,n\n1,2\n')).toBe("count,n_sum\n1,2\n");
});
