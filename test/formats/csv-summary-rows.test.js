import { describe, expect, test } from "vitest";
import { csv, t } from "../../src/index.ts";
import { createMeteredFile, readRange, readRecords } from "./text-support.js";

/** In a fixture, a line that starts with `T ` is a total, `F ` a footer, and `? ` a bad record. */
const MARKERS = { "T ": "total", "F ": "footer", "? ": "bad" };

function parseFixture(fixture) {
  const lines = fixture.split("\n").map((line) => {
    const kind = MARKERS[line.slice(0, 2)];
    return { kind, text: kind ? line.slice(2) : line };
  });
  const getTexts = (kind) => lines.flatMap((line) => (line.kind === kind && line.text ? [line.text] : []));
  return {
    content: `${lines.map(({ text }) => text).join("\n")}\n`,
    expected: {
      records: getTexts(undefined).slice(1),
      badRecords: getTexts("bad"),
      total: getTexts("total").length,
      footer: getTexts("footer").length,
    },
  };
}

async function readRows(content, readOptions, csvOptions) {
  const [badRecords, skippedRows] = [[], {}];
  const records = (await readRecords(csv(t.row, csvOptions), content, { ...readOptions, badRecords, skippedRows })).map(
    String,
  );
  return { records, badRecords, total: skippedRows.total ?? 0, footer: skippedRows.footer ?? 0 };
}

async function expectFixture(fixture, splitSizes = [Infinity, 7]) {
  const { content, expected } = parseFixture(fixture);
  for (const splitSize of splitSizes) {
    for (const isStream of [false, true]) expect(await readRows(content, { splitSize, isStream })).toEqual(expected);
  }
}

describe("totals", () => {
  test.each([
    ["last", "item,n\ntea,10\nrice,20\nT Total,30"],
    ["first", "item,n\nT Total,30\ntea,10\nrice,20"],
    ["first and last", "item,n\nT Total,30\ntea,10\nrice,20\nT Total,30"],
    ["below a blank row", "item,n\ntea,10\nrice,20\n\nT ** TOTAL: **,30"],
    ["in any column", "id,item,n\n1,tea,10\n2,rice,20\nT ,Total,30"],
    ["in a column of amounts", "n,m\n10,1\n20,2\nT Total,3"],
    ["in the last column", "n,item\n10,tea\n20,rice\nT 30,Total"],
    ["in an extra column", "os,kind,users\nT ,,140,Grand total\na,x,100\nb,y,50"],
    ["without a label", "item,n\ntea,10.25\nrice,20.50\nT ,30.75"],
    ["without a label, first", "item,n\nT ,30.75\ntea,10.25\nrice,20.50"],
    ["without a label, of mixed signs", "day,n\n2024-01-01,-110.25\n2024-01-02,120.50\nT ,10.25"],
    ["without labels, as ROLLUP writes them", "a,b,n\nx,p,101\nx,q,202\nT x,,303\ny,p,5\nT y,,5\nT ,,308"],
    ["with an average", "item,n,price\ntea,120,2.5\nrice,203,3.5\nT Total,323,3.1"],
    ["above an average", "item,n\ntea,10\nrice,20\nT Total,30\nT Average,15"],
    ["with the year", "item,year,n\ntea,2024,10\nrice,2024,20\nT Total,2024,30"],
    ["with a qualifier", "item,n\ntea,10.25\nrice,20.50\nT Total sales,30.75"],
    ["that count the rows", "name,city\nAnn,Rome\nBo,Oslo\nT Total,2"],
    ["of pandas", "item,n\ntea,10\nrice,20\nT All,30"],
    ["rounded", "item,share\na,33%\nb,33%\nc,33%\nT Total,100%"],
    ["formatted", 'item,n\na,"$1,200.50"\nb,($200.25)\nT Total,"$1,000.25"'],
    ["with decimal commas", "item;n\na;1.200,50 €\nb;300,00 €\nT Summe;1.500,50 €"],
    ["with spaces between digits", "item;n\na;1\u202f200,5\nb;300\nT Total général;1\u00a0500,5"],
    ["of durations", "task,time\na,1:30:00\nb,0:45:10\nT Total,2:15:10"],
    ["that are zero", "item,n\na,5\nb,-5\nT Total,0"],
    ["below groups", "r,i,n\nn,tea,10\nn,rice,20\nT n Total,,30\ns,tea,5\nT s Total,,5\nT Grand Total,,35"],
    ["below groups, with no grand total", "r,n\nn,10\nn,20\nT n Total,30\ns,5\nT s Total,5"],
    ["above groups", "r,i,n\nT n,Subtotal,30\nn,tea,10\nn,rice,20\nT s,Subtotal,5\ns,tea,5"],
    ["of groups, all at the end", "r,i,n\nn,tea,10\ns,tea,5\nn,rice,20\nT Total n,,30\nT Total s,,5"],
    [
      "of two levels",
      "a,b,n\nx,p,1\nx,p,2\nT ,p Total,3\nx,q,4\nT ,q Total,4\nT x Total,,7\ny,p,8\nT ,p Total,8\nT y Total,,8",
    ],
    [
      "of an ads report",
      "s,c,cost\nOn,a,50\nOff,b,30\nT Total: Campaigns, --,80\nT Total: Account, --,95\nT Total: Search, --,50",
    ],
    [
      "below headings, as QuickBooks writes them",
      "k,day,n\nAnn,,\n,1/2,10\n,1/3,20\nT Total for Ann,,30\nBo,,\n,1/4,5\nT Total for Bo,,5\nT TOTAL,,35",
    ],
    ["that are averages", "r,i,n\nn,a,10\nn,b,22\nT n Average,,16\ns,a,7\nT s Average,,7\nT Grand Average,,13"],
    ["with a weak label and a long sum", "r,n\nT All regions,601\na,100\nb,201\nc,300"],
    ["of a bank file", "type,id,n\nD,a,100.25\nD,b,20\nT TRAILER,,120.25"],
    ["that are a closing balance", "day,text,n\n2024-01-01,tea,-10\n2024-01-02,rice,-20\nT ,Closing balance,70"],
    ["beside a record with such a name", "firm,n\nShell,10\nTotal Energies,7\nBP,20\nT Total,37"],
    ["below several such records", "firm,n\nTotal,101\nShell,10\nTotal,7\nBP,20\nT Total,138"],
  ])("%s are skipped", (_name, fixture) => expectFixture(fixture));

  test.each([
    ["Ergebnis", "Gesamtergebnis"],
    ["Totale", "Totale complessivo"],
    ["Totaal", "Eindtotaal"],
    ["Total", "Total Geral"],
    ["Summa", "Totalsumma"],
    ["Totalt", "Totalsum"],
    ["Suma", "Suma końcowa"],
    ["Celkem", "Celkový součet"],
    ["Toplam", "Genel Toplam"],
    ["Итог", "Общий итог"],
    ["汇总", "总计"],
    ["集計", "総計"],
    ["요약", "총합계"],
  ])("%s and %s are labels", async (subtotal, total) => {
    await expectFixture(`r;n\nn;10\nn;20\nT n ${subtotal};30\ns;5\nT s ${subtotal};5\nT ${total};35`, [Infinity]);
    await expectFixture(`r;n\nn;10\ns;20\nT ${subtotal};30`, [Infinity]);
    await expectFixture(`r;n\nn;10\ns;20\nT ${total};30`, [Infinity]);
  });

  test.each([
    ["a company", "firm,n,stations\nShell,10,1\nBP,20,1\nTotal Energies,7,2"],
    ["a brand", "brand,n,stations\nShell,10,1\nBP,20,1\nTotal,7,2"],
    ["a brand that sells most", "brand,n\nShell,10\nBP,20\nTotal,70"],
    ["a brand that comes first", "brand,n\nTotal,70\nShell,10\nBP,20"],
    ["a brand at the price above", "brand,price\nShell,1.85\nTotal,1.85\nBP,1.9"],
    ["a brand that once is a sum", "brand,n\nShell,1\nBP,2\nTotal,3\nEsso,4\nTotal,9\nBP,2"],
    ["a brand with a missing value", "brand,city,n\nShell,Rome,10\nBP,Oslo,20\nTotal,,7"],
    ["a film", "film,genre,year\nAlien,horror,1979\nTotal Recall,,1990\nSum of All Fears,action,2002"],
    ["a product", "product,n\nColgate,5\nColgate Total,5\nCrest,3"],
    ["a rating", "rating,n\nGood,10\nPoor,30\nAverage,20"],
    ["numbers that add up", "a,b\n1,1\n2,2\n3,3"],
    ["an id that is the sum of the others", "k,day\n1,1981/12/3\n2,1981/2/20\n3,"],
    ["a brand with such an id", "k,brand\n1,Shell\n2,BP\n3,Total"],
    ["a brand with such an id in a later column", "brand,brandId\nShell,10\nBP,20\nTotal,30"],
    ["an id and a missing name", "k,name,n\n7,a,1\n8,b,2\n9,,3"],
    ["a missing key", "city,n\nRome,10\nOslo,20\n,7"],
    ["a missing note", "item,note,n\na,x,10\nb,y,20\nc,,30"],
    ["a name with the sum of the integers alone", "name,n\nAnn,10\nBo,9.99\nSuma,10"],
    ["a key of a list of translations", "key,en\nok,OK\nno,No\nsubtotal,"],
    ["a model with a missing value", "model,color,n\nPhone,red,10\nPhone,blue,20\nPhone Max,,20"],
    ["a price that is the sum of two others", "k,note,n\na,x,9.99\na,y,19.98\na,,29.97\nb,z,49.95\nb,x,4.5"],
    ["a recurring name with such a price", "k,note,n\na,x,9.99\nb,y,19.98\nSum,,29.97\nc,z,49.95\nSum,x,4.5"],
    [
      "a common name with the sum of the other names",
      "k,note,n\nTotal,,31\na,x,10\nb,y,21\nTotal,x,45\nTotal,y,7\nTotal,z,12",
    ],
    ["a continuation row", "item,n\ntea,123.45\n,123.45\nrice,3"],
    ["missing values", "name,city,n\nAnn,Rome,1\nBo,Oslo,2\n\nCy,,"],
    ["notes", "text,n\nNote: buy tea,1\nRome,2\nNote: buy rice,"],
  ])("%s is a record", (_name, fixture) => expectFixture(fixture));

  test.each([
    ["a missing key with a small sum", "city,n\nRome,10\nOslo,20\n? ,30"],
    ["a missing key with one sum", "campaign,reach,spend\n? ,140,80\nA,100,50\nB,50,30"],
    ["a name with the sum", "firm,n\nShell,10\nBP,20\n? Total Energies,30"],
    ["a total that is near the sum", "country,views\n? Total,195\nUS,100\nDE,50\nFR,20"],
    ["a subtotal without a label, below the largest record", "r,i,n\na,x,911\n? a,,911\nb,x,101\nb,y,202\n? b,,303"],
    ["a grand total that is an average", "r,price\nn,10\ns,22\n? Grand Total,15.2"],
    ["an average that is the mean", "r,n\nn,10\ns,22\ne,16\n? Average,16"],
    ["a journal's credit", "memo,account,n\nRent,6000,1000.50\nFee,6100,250\n? ,1000,1250.50"],
    ["a word with a small sum", "word,n\nthe,1\nthis,1\n? total,2"],
    ["a currency with a round sum", "currency,n\n? ALL,300\nEUR,100\nUSD,200"],
    ["a total that is not the sum", "os,users\na,100\nb,50\n? Grand total,140"],
    [
      "a category of a statistical table",
      "year,sex,n\n2020,m,101\n2020,f,102\n? 2020,Total,203\n2021,m,5\n2021,f,6\n? 2021,Total,11",
    ],
  ])("%s is a bad record, unless keepTotal is set", async (_name, fixture) => {
    await expectFixture(fixture);
    const { content } = parseFixture(fixture);
    await expect(readRecords(csv(t.row), content)).rejects.toThrow("keepTotal");
    expect((await readRecords(csv(t.row, { keepTotal: true }), content)).join("\n")).toBe(
      content.replace(/.*\n/, "").trim(),
    );
  });

  test("subtotals that have only their group's name are an error", async () => {
    const content = "Row Labels,n\nnorth,30\ntea,10\nrice,20\nsouth,5\ntea,5\nGrand Total,35\n";
    await expect(readRows(content)).rejects.toThrow(/subtotals without a label.*keepTotal/s);
  });
});

describe("footers", () => {
  test.each([
    [
      "of one field",
      '"a","n"\n"x","1"\n"y","2"\n\n\nF "Open pipeline"\nF "Copyright (c) 2024 Example, inc."\nF "Example Ltd"',
    ],
    ["padded by a spreadsheet", "a,b,n\nx,p,1\ny,q,2\n\nF Sales by region,,\nF Source: the ledger,,"],
    ["directly below the table", "a,n\nx,1\ny,2\nF (2 rows)"],
    ["below a total", "a,n\nx,1\ny,2\nT Total,3\nF Figures are provisional"],
    ["with as many fields as a row", "a,n\nx,1\ny,2\n\nF Generated on,2024-03-01\nF Source: ONS, 2024"],
    ["with commas in a sentence", "a,n\nx,1\ny,2\n\nF Prices include tax, duty, and shipping"],
    ["with a stray quote", 'a,n\nx,1\ny,2\n\nF "Open" deals only\nF *** End of report ***'],
    ["of a file with one column", "a\nx\ny\n\nF 2 rows selected."],
    ["that may be a record are bad records", "id,a,b\n1,x,p\n2,y,q\n? Figures are provisional,,"],
    ["that may be a task are bad records", "task,owner\nBuy tea,Ann\nCall Bo,Cy\n? Note: call Di,"],
    ["are not a one-word record", "level,owner\nPublic,Ann\nInternal,Bo\nConfidential,"],
    ["are not truncated records", "a,b,n\nx,p,1\ny,q,2\n\n? z,r"],
    ["are not truncated first fields", "a,b,n\nx,p,1\ny,q,2\n? New Yo"],
  ])("%s", (_name, fixture) => expectFixture(fixture));
});

describe("dashes below the header", () => {
  test("are a record if they are shorter than the names", async () => {
    const records = await readRecords(csv(t.record({ home: t.text, away: t.text })), "home,away\n--,--\n1,2\n");
    expect(records.map(({ home }) => home)).toEqual(["--", "1"]);
  });

  test.each([
    ["sqlcmd", "id,n\n--,-\n1,10\n2,20\n\n(2 rows affected)\n"],
    ["psql", " id | n  \n----+----\n  1 | 10\n  2 | 20\n(2 rows)\n"],
    ["mysql", "| id | n  |\n+----+----+\n|  1 | 10 |\n|  2 | 20 |\n+----+----+\n2 rows in set\n"],
    ["Markdown", "| id | n |\n|:---|---|\n| 1 | 10 |\n| 2 | 20 |\n"],
  ])("are skipped and counted in the output of %s", async (_name, content) => {
    for (const splitSize of [Infinity, 7]) {
      const skippedRows = {};
      const records = await readRecords(csv(t.record({ id: t.int, n: t.int })), content, { splitSize, skippedRows });
      expect(records.map(({ n }) => n)).toEqual([10, 20]);
      expect(skippedRows.title).toBe(1);
    }
  });

  test("are a record if they may be placeholders", async () => {
    expect((await readRows("a,b\n-,-\nx,y\n")).records).toEqual(["-,-", "x,y"]);
  });
});

describe("in a file larger than the windows at its ends", () => {
  const createRows = (count, key = "a") =>
    Array.from({ length: count }, (_, index) => `${key},item ${index},2\n`).join("");
  const SPLIT_SIZES = [Infinity, 30_011];

  test("a total and a footer are skipped", () =>
    expectFixture(`r,i,n\n${createRows(9000)}T Total,,18000\n\nF Generated by Ann`, SPLIT_SIZES));

  test("a total above thousands of empty rows is skipped", async () => {
    const { records, total } = await readRows(`r,i,n\n${createRows(2000)}Total,,4000\n${",,\n".repeat(5000)}`);
    expect([records.length, total]).toEqual([2000, 1]);
  });

  test("small groups' subtotals are skipped", () => {
    const groups = Array.from({ length: 400 }, (_, group) => `${createRows(20, `g${group}`)}T g${group} Total,,40`);
    return expectFixture(`r,i,n\n${groups.join("\n")}`, SPLIT_SIZES);
  });

  test("subtotals that occur only at the end are skipped in a file, and an error in a stream", async () => {
    const { content, expected } = parseFixture(
      `r,i,n\n${createRows(4000)}T a Total,,8000\n${createRows(4000, "b")}T b Total,,8000`,
    );
    for (const splitSize of SPLIT_SIZES) {
      expect(await readRows(content, { splitSize })).toEqual(expected);
      await expect(readRows(content, { splitSize, isStream: true })).rejects.toThrow(/subtotal.*keepTotal/s);
    }
  });

  test("a stream too long to be read again still has its total skipped", async () => {
    const rows = `${"a".repeat(500)},x,2\n`.repeat(16_000);
    const { records, total } = await readRows(`r,i,n\n${rows}Total,,32000\n`, { isStream: true, bufferSize: 2 ** 18 });
    expect([records.length, total]).toEqual([16_000, 1]);
  });

  test.each(["Shell", "Total"])("an ordinary file with the brand %s is read once", async (brand) => {
    const rows = `${brand},Rome,12\nBP,Oslo,7\nEsso,Bern,31\n`.repeat(30_000);
    const file = createMeteredFile(`brand,city,n\n${rows}${brand},Lyon,9\n`);
    const { records, errors } = await readRange(csv(t.row), { file, start: 0, end: file.size });
    expect([records.length, errors]).toEqual([90_001, []]);
    expect(file.bytesRead).toBeLessThan(file.size * 1.2);
  });
});

test("a row with the sums, no label and only an empty amount is ambiguous", () =>
  expectFixture("item,quantity,n\ntea,1,10.25\ntea,2,20.50\n? tea,,30.75"));
