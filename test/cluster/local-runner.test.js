import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { runJob } from "mapshard";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { HdfsFileSystem } from "../../src/storage/hdfs/hdfs-file-system.ts";
import {
  createHdfsDirectory,
  createLocalDirectory,
  getModes,
  listNames,
  ROUTER,
  readBytes,
  runHadoop,
  SERVERS,
} from "./support/cluster.js";
import { generateRows, runCli, writeJobFile } from "./support/runs.js";

const WORD_COUNT =
  "input: words(), key: t.text, value: t.int, map: (word, emit) => emit(word, 1), combine: sum, reducers: 2";
const PART_FILES = ["part-r-00000", "part-r-00001"];
const createText = (lineCount) => generateRows(lineCount, (n) => `word${n % 997} 海${n % 13} ${n % 5000}`);

async function runSuccessfully(args, options) {
  const { status, stderr } = await runCli(args, options);
  expect(status, stderr).toBe(0);
}

describe.each(SERVERS)("through %s", (_, webhdfs) => {
  test("the command gives the same bytes from and to HDFS as on a local disk", async () => {
    const files = { "in/a.txt": createText(400_000), "in/b.txt": createText(10) };
    const [local, remote, job] = [
      createLocalDirectory(files),
      await createHdfsDirectory(files),
      writeJobFile(WORD_COUNT),
    ];
    const getArguments = (root) => [
      "--webhdfs",
      webhdfs,
      "run",
      job,
      `${root}/in/*.txt`,
      "-o",
      `${root}/out`,
      "--split-size",
      "2m",
    ];

    await runSuccessfully(getArguments(local));
    await runSuccessfully(getArguments(remote.replace("//localhost:8020", "")));
    expect(await runCli(getArguments(remote))).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("already exists"),
    });
    await runSuccessfully([...getArguments(remote), "--overwrite"]);

    expect(await listNames(remote)).toEqual(["in", "out"]);
    expect(await listNames(`${remote}/out`)).toEqual(["_SUCCESS", "_job.json", ...PART_FILES]);
    for (const name of PART_FILES)
      expect(String(await readBytes(`${remote}/out/${name}`))).toBe(readFileSync(join(local, "out", name), "utf8"));
  });

  test("of two concurrent runJob calls, one commits and the other fails", async () => {
    vi.stubEnv("MAPSHARD_WEBHDFS", webhdfs);
    onTestFinished(() => vi.unstubAllEnvs());
    const directory = await createHdfsDirectory({ 0: "0", 1: "1" });
    const started = JSON.stringify(createLocalDirectory());
    // Neither map returns until both runs have set up the output.
    const job = writeJobFile(`import { readdirSync, writeFileSync } from "node:fs";
      export default defineJob({ reducers: 0, async map(line, emit) {
        writeFileSync(${started} + "/" + line, "");
        while (readdirSync(${started}).length < 2) await new Promise((resolve) => setTimeout(resolve, 10));
        emit(null, line);
      } });`);
    const output = `${directory}/out`;
    const results = await Promise.allSettled(
      [0, 1].map((index) => runJob(job, { input: `${directory}/${index}`, output })),
    );
    const winner = Number(await readBytes(`${output}/part-m-00000`));
    expect(results[winner].status).toBe("fulfilled");
    expect(results[1 - winner].reason.message).toContain("Another run");
    expect(await listNames(output)).toEqual(["_SUCCESS", "_job.json", "part-m-00000"]);
  });
});

test("a Router is found from its RPC address, and the site's umask applies", async () => {
  const directory = await createHdfsDirectory({ "in/a.csv": "city\nRome\n" });
  const site = createLocalDirectory({
    "core-site.xml": `<configuration>
      <property name="fs.defaultFS" value="hdfs://localhost:8888"/><property name="fs.permissions.umask-mode" value="027"/>
    </configuration>`,
  });
  const root = directory.replace("localhost:8020", "");
  await runSuccessfully(["split", `${root}/in`, "--by", "city", "-o", `${root}/out`], {
    env: { ...process.env, HADOOP_CONF_DIR: site },
  });
  expect(await getModes(`${directory}/out`)).toEqual({
    ".": "750",
    _SUCCESS: "640",
    "_job.json": "640",
    "city=Rome": "750",
    "city=Rome/part-r-00000": "640",
  });
});

test("a Router's mount point is found by a glob, and can be the parent of an output", async () => {
  const directory = await createHdfsDirectory({ "a.csv": "city\nRome\n" });
  const mountRoot = `/mounts/${basename(directory)}`;
  const target = new URL(directory).pathname;
  await runHadoop("org.apache.hadoop.hdfs.tools.federation.RouterAdmin", "-add", `${mountRoot}/sales`, "ns0", target);
  const router = new HdfsFileSystem({ webhdfs: ROUTER });
  await vi.waitUntil(() => router.stat(`hdfs://${mountRoot}/sales/a.csv`), { timeout: 60_000, interval: 200 });

  const root = `hdfs://localhost:8888${mountRoot}`;
  const args = ["split", `${root}/*/*.csv`, "--by", "city", "-o", `${root}/sales/out`, "--overwrite"];
  await runSuccessfully(args);
  await runSuccessfully(args);
  expect(await listNames(directory)).toEqual(["a.csv", "out"]);
  expect(String(await readBytes(`${directory}/out/city=Rome/part-r-00000`))).toBe("city\nRome\n");
});

test("streaming applies a umask from -D", async () => {
  const directory = await createHdfsDirectory({ in: "a\n" });
  const paths = ["-input", `${directory}/in`, "-output", `${directory}/out`];
  await runSuccessfully(["streaming", "-D", "fs.permissions.umask-mode=077", ...paths, "-mapper", "cat"]);
  expect(await getModes(`${directory}/out`)).toMatchObject({ ".": "700", "part-00000": "600" });
});
