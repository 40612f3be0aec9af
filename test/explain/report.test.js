import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { createTempDirectory, generateLines, ROOT, readJson, runCli, runDefinition } from "../support/jobs.js";
import { COUNT, TEXT_KEYS } from "./support.js";

const JOB = `${TEXT_KEYS}, ${COUNT}, partition: byList(["a", "b"])`;

/** Returns a directory whose `out/_job.json` has a real job's metrics, serialized by `serialize`. */
async function createSavedJob(serialize = JSON.stringify) {
  const { output } = await runDefinition(JOB, "a\na\nb\nc\n");
  return createTempDirectory({ "out/_job.json": serialize(readJson(output, "_job.json")) });
}

describe("the command", () => {
  test("replaces an earlier report, and nothing else", async () => {
    const directory = await createSavedJob();
    writeFileSync(join(directory, "mine.html"), "<!doctype html>\n<p>mine");
    symlinkSync("nowhere", join(directory, "link.html"));
    expect([1, 2].map(() => runCli(directory, ["report", "out"]).status)).toEqual([0, 0]);
    for (const path of ["mine.html", "link.html", "out", "out/_job.json"]) {
      const { status, stderr } = runCli(directory, ["report", "out", "-o", path]);
      expect([status, stderr]).toEqual([2, expect.stringContaining("is not a mapshard report")]);
    }
    expect(readFileSync(join(directory, "mine.html"), "utf8")).toBe("<!doctype html>\n<p>mine");
    expect(runCli(directory, ["report", "out", "-o", "out/report.html"]).stderr).toContain("would read it as input");
    expect(runCli(directory, ["report", "."]).stderr).toContain("./_job.json does not exist");
  });

  test.each([
    [(job) => JSON.stringify({ ...job, version: 2 }), "version 2, and this mapshard reads version 1"],
    [(job) => JSON.stringify(job).slice(0, -20), "is corrupt"],
    [() => "null", "is corrupt: it has no version"],
    [(job) => JSON.stringify({ ...job, tasks: undefined }), "is corrupt: tasks is missing"],
    [(job) => JSON.stringify(job).replace('"records":2', '"records":"2"'), 'partitions.0.records cannot be "2"'],
  ])("rejects an invalid _job.json (%#)", async (serialize, message) => {
    const directory = await createSavedJob(serialize);
    expect(runCli(directory, ["report", "out"])).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
    expect(existsSync(join(directory, "report.html"))).toBe(false);
  });
});

const chromiumPath = process.env.PATH.split(delimiter)
  .map((directory) => join(directory, "chromium"))
  .find(existsSync);
if (!chromiumPath) console.warn("Skipping the report's browser tests: chromium is not on PATH.");

describe.skipIf(!chromiumPath)("the page", () => {
  let browser;
  beforeAll(async () => {
    const { chromium } = await import("playwright-core");
    browser = await chromium.launch({ executablePath: chromiumPath });
  }, 60_000);
  afterAll(() => browser?.close());

  /** Opens the report of `output`, and checks the invariants of every report. */
  async function openReport(output, options = {}) {
    const directory = createTempDirectory();
    expect(runCli(directory, ["report", output]).status).toBe(0);
    const url = pathToFileURL(join(directory, "report.html")).href;
    const page = await browser.newPage({ viewport: { width: 1040, height: 700 }, ...options });
    const events = [];
    page.on("request", (request) => events.push(request.url())).on("console", (message) => events.push(message.text()));
    await page.goto(url);
    expect(events).toEqual([url]);
    expect(await page.content()).not.toMatch(/NaN|Infinity|undefined/);
    expect(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBe(0);
    return page;
  }

  const getSizes = (page, selector, dimension) =>
    page.$$eval(
      selector,
      (all, dimension) => all.map((element) => element.getBoundingClientRect()[dimension]),
      dimension,
    );

  test("draws three partitions to scale, with the shuffle, tasks and counters", async () => {
    const result = await runDefinition(JOB, "a\na\na\na\nb\nb\nc\n");
    const page = await openReport(result.output);
    const widths = await getSizes(page, ".bar", "width");
    expect(widths.map((width) => +(width / widths[2]).toFixed(1))).toEqual([4, 2, 1]);
    expect(await page.locator(".heat-map td").allInnerTexts()).toEqual(["4", "2", "1"]);
    expect(await page.locator(".track i").count()).toBe(result.tasks.length);
    expect(await page.locator(".counters").innerText()).toMatch(/MAP_INPUT_RECORDS\s+7/);
  });

  test("shows one skewed partition among 20,000, on a page of bounded height", async () => {
    const directory = await createSavedJob((job) => {
      const createPartition = (_, index) => ({
        ...job.partitions[0],
        file: `part-${index}`,
        records: index === 12_345 ? 900 : 9,
      });
      const createTask = (_, index) => ({ ...job.tasks[0], label: `split ${index}`, fed: Array(79).fill(index) });
      const tasks = Array.from({ length: 500 }, createTask);
      return JSON.stringify({ ...job, partitions: Array.from({ length: 20_000 }, createPartition), tasks });
    });
    const page = await openReport(join(directory, "out"));
    const heights = await getSizes(page, ".columns i:first-child", "height");
    expect(heights.flatMap((height, column) => (height > 100 ? column : []))).toEqual([123]);
    expect(await page.locator(".partitions tbody th").first().innerText()).toBe("part-12345");
    expect(await page.locator(".heat-map thead").innerText()).toMatch(/partitions 0-255\s+partitions 19968-19999/);
    expect(await page.evaluate(() => document.body.scrollHeight)).toBeLessThan(3000);
  });

  test("escapes keys, counters and findings, and fits a narrow screen", async () => {
    const key = `"><img src=x onerror=alert(1)></style><script>alert(1)</script>&amp;\u202e${"w".repeat(500)}`;
    const job = `key: t.text, value: t.int, ${COUNT}, reducers: 2, map(line, emit, ctx) { ctx.count(line); emit(line, 1); }`;
    const { output } = await runDefinition(
      job,
      generateLines(2000, () => key),
      { saveKeys: true },
    );
    const page = await openReport(output, { viewport: { width: 380, height: 700 } });
    expect(await page.locator("img, script, [onerror]").count()).toBe(0);
    for (const selector of ["article", ".counters"])
      expect(await page.locator(selector).first().innerText()).toContain("<script>alert(1)</script>&amp;\\u202e");
    expect(await page.locator(".partitions li").getAttribute("title")).toContain('"><img src=x');
  });

  test("follows the system's colour scheme", async () => {
    const { output } = await runDefinition(`${TEXT_KEYS}, reducers: 0`, "");
    for (const [colorScheme, isDark] of Object.entries({ light: false, dark: true })) {
      const page = await openReport(output, { colorScheme });
      const colours = await page.$eval("body", (body) => [
        getComputedStyle(body).backgroundColor,
        getComputedStyle(body).color,
      ]);
      expect(colours.map((colour) => Number(/\d+/.exec(colour)) < 128)).toEqual([isDark, !isDark]);
    }
  });

  test("opens with the graph and the durations of 20 stages, whose timelines are their own", async () => {
    const directory = await createSavedJob((job) => {
      // Each stage lasts a second. Its two workers are busy for all and for half of the time of its tasks.
      const createStage = (_, index) => ({
        ...job,
        name: `<b>${index}`,
        findings: [],
        inputStages: index === 19 ? [19, 1] : index > 0 ? [index] : [],
        broadcastStages: index === 5 ? [2] : [],
        startedAt: new Date(index * 1000).toISOString(),
        seconds: 1,
        tasks: [0.9, 0.5].map((end, worker) => ({ ...job.tasks[0], worker, start: index + 0.1, end: index + end })),
      });
      const stages = Array.from({ length: 20 }, createStage);
      return JSON.stringify({ ...stages.pop(), startedAt: stages[0].startedAt, seconds: 21, stages });
    });
    const page = await openReport(join(directory, "out"));
    expect(await page.locator("h2").first().innerText()).toBe("Stages");
    const rows = await page.locator(".stages tbody tr").allInnerTexts();
    expect([rows[0], rows[19]]).toEqual([expect.stringMatching(/<b>0\s+1.00 s/), expect.stringContaining("2.00 s")]);
    const edges = await page.$$eval("path", (paths) => paths.map((path) => path.dataset.edge));
    expect(edges).toHaveLength(21);
    expect(edges).toEqual(expect.arrayContaining(["1-2", "1-20", "19-20", "2-6"]));
    // Each node is beside its row.
    const getCenters = (selector) =>
      page.$$eval(selector, (all) =>
        all.map((each) => each.getBoundingClientRect()).map((box) => box.y + box.height / 2),
      );
    expect(await getCenters("circle")).toEqual(
      (await getCenters(".stages tbody tr")).map((y) => expect.closeTo(y, -0.5)),
    );

    await page.locator(".stages a").last().click();
    expect(await page.locator("#stage-20 .timeline").innerText()).toMatch(/100% busy[\s\S]*50% busy/);
    expect(await page.locator("details[open]").count()).toBe(1);
  });

  test("draws the stages of a chain that release 0.2.0 ran", async () => {
    const page = await openReport(join(ROOT, "test/fixtures/outputs-0.2.0/chain"));
    const rows = await page.locator(".stages tbody tr").allInnerTexts();
    expect(rows.map((row) => row.trim().split(/\s+/).join(" "))).toEqual([
      "1 0.05 s 4 4 120 B 0 B",
      "2 0.01 s 4 4 80 B 0 B",
    ]);
  });

  test("draws each stage of a chain, and byColumn's directories", async () => {
    const job = `const counts = defineJob({ ${TEXT_KEYS}, combine: sum, partition: byRange(), reducers: 2 });
      export default defineJob({ input: from(counts), key: t.int, value: t.text, reducers: 2,
        map: ({ key, value }, emit) => emit(value, key), partition: byColumn("count") });`;
    const page = await openReport((await runDefinition(job, "a\nb\nb\nc\nc\nc\n")).output);
    expect(await page.locator("path").getAttribute("data-edge")).toBe("1-2");
    const [first, second] = await page.locator(".stage").allInnerTexts();
    expect(first).toMatch(/Stage 1 of 2[\s\S]*byRange[\s\S]*each map task/);
    expect(second).toContain("count=3/part-r-00000");
    // With byColumn, the shuffle's partitions do not correspond to the output directories.
    expect(second).not.toContain("each map task");
  });
});
