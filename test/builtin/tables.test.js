// The built-in commands on Parquet, nested fields, partition columns and files whose columns differ.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { queryDuckDb } from "../support/formats.js";
import { createTempDirectory, runCli } from "../support/jobs.js";

function runCommand(cwd, commandLine, output = "-") {
  const { stdout, stderr } = runCli(cwd, [...commandLine.split(" "), "-o", output, "--quiet"]);
  return stderr + stdout;
}

describe("CSV", () => {
  const TABLE = {
    "t/city=A%2CB/n=10/a.csv": "id,amount\r\n1,5\r\n",
    "t/city=__HIVE_DEFAULT_PARTITION__/n=9/a.csv": "note;id\nx,y;2\n",
    "t/city=Oslo/n=100/a.csv": "id,amount,note\n3,7,\n",
  };

  test.each([
    ["sort t --by n", 'id,amount,note,city,n\n2,,"x,y",,9\n1,5,,"A,B",10\n3,7,,Oslo,100\n'],
    ["count t --by City,note --sum amount", 'City,note,count,amount_sum\n,"x,y",1,\n"A,B",,1,5\nOslo,,1,7\n'],
    ["count t/city=Oslo/n=100/a.csv --by n", "n,count\n100,1\n"],
  ])("%s", (commandLine, expected) => {
    expect(runCommand(createTempDirectory(TABLE), commandLine)).toBe(expected);
  });

  test("a file that shares no column with the others is an error", () => {
    const cwd = createTempDirectory({ "a.csv": "id,amount\n1,5\n", "b.csv": "2,6\n3,7\n" });
    expect(runCommand(cwd, "count . --by id")).toMatch(/b\.csv.*columns are "2", "6".*no header/s);
  });

  test("count can turn the formula guard off", () => {
    const cwd = createTempDirectory({ "a.csv": "id,name\n1,@home\n" });
    expect(runCommand(cwd, "count a.csv --by name --no-guard-formulas")).toBe("name,count\n@home,1\n");
  });
});

describe("JSON Lines", () => {
  const EVENTS = {
    "day=1/a.jsonl": "{ }\n",
    "day=2/a.jsonl": [
      '{"repo":{"tags":{"name":"x"}, "n\\u0061me" : "b\\n","size":2}}',
      '{"repo.name":"a","repo":{"name":"z"},"day":7}',
      '{"repo":"name"}\n',
    ].join("\n"),
  };

  test("count finds nested fields in any file", () => {
    expect(runCommand(createTempDirectory(EVENTS), "count . --by repo.name,day --sum repo.size")).toBe(
      'repo.name,day,count,repo.size_sum\n,1,1,\n,2,1,\na,7,1,\n"b\n",2,1,2\n',
    );
  });

  test("sort adds the partition columns that a line lacks", () => {
    const [first, second] = EVENTS["day=2/a.jsonl"].split("\n");
    expect(runCommand(createTempDirectory(EVENTS), "sort . --by repo.name")).toBe(
      `{"day":1}\n{"repo":"name","day":2}\n${second}\n${first.slice(0, -1)},"day":2}\n`,
    );
  });

  test("the error for an unknown field lists the nested ones", () => {
    expect(runCommand(createTempDirectory(EVENTS), "count . --by repo.nmae")).toMatch(/"repo.nmae".*"repo.name"/s);
  });
});

test("Parquet gives DuckDB's answers", async () => {
  const cwd = createTempDirectory();
  const query = (sql) => queryDuckDb(`SET file_search_path = '${cwd}'; ${sql}`);
  await query(`COPY (
    SELECT i::INT AS id, ['a', 'é', '', NULL][i % 4 + 1] AS city, ((i * 37 % 101) / 4)::DECIMAL(9, 2) AS price, [i::INT] AS items,
      CASE WHEN i % 7 > 0 THEN { name: 'r' || i % 3, stars: i::INT } END AS repo, DATE '2024-01-01' + (i % 2)::INT AS day
    FROM range(200) AS numbers(i)) TO '${join(cwd, "table")}' (FORMAT parquet, PARTITION_BY day)`);
  const source = "FROM 'table/*/*.parquet'";

  expect(runCommand(cwd, "count table --by day,repo.name --sum price --max repo.stars", "counts.csv")).toBe("");
  expect(await query("SELECT #1 AS a, #2 AS b, #3 AS c, #4 AS d, #5 AS e FROM 'counts.csv'")).toEqual(
    await query(`SELECT day AS a, repo.name AS b, count(*) AS c, sum(price)::DOUBLE AS d, max(repo.stars)::BIGINT AS e
      ${source} GROUP BY ALL ORDER BY 1, 2 NULLS FIRST`),
  );
  expect(runCommand(cwd, "sort table --by price:desc,id", "sorted.parquet")).toBe("");
  expect(await query("FROM 'sorted.parquet'")).toEqual(await query(`${source} ORDER BY price DESC, id`));
  expect(runCommand(cwd, "split table --by City", "cities")).toBe("");
  expect(await query("FROM 'cities/*/*.parquet' ORDER BY id")).toEqual(await query(`${source} ORDER BY id`));
  expect(runCommand(cwd, "count table --by name")).toMatch(/no column "name".*"repo.name"/s);
});
