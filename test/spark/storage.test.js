// The executors have none of the client's environment, so these tests show that its settings and credentials reach them.
import { randomUUID } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { FileSystemRegistry } from "../../src/storage/file-system-registry.ts";
import { copyTree } from "../../src/storage/file-utils.ts";
import { CREDENTIALS, createStore } from "../s3/support/store.js";
import { listPendingKeys } from "../s3/support/uploads.js";
import { readComparableOutput } from "../support/comparable-output.js";
import { createTempDirectory, generateLines, readFiles, runCliAsync } from "../support/jobs.js";
import { sampleCases } from "../support/sample.js";
import { expectSameAsLocal, runLocally } from "../support/spark.js";
import { createFaultyJob } from "./faulty-job.js";
import { getArguments, INPUT_FILES, JOB_FILES } from "./join-chain.js";
import { findInLogs, ON_SPARK } from "./support.js";

/** Expects Spark to write to `url`/out what the local runner writes, and to add nothing else to `url`. */
async function expectSameAtUrl(directory, args, url, flags) {
  const fileSystems = new FileSystemRegistry();
  const download = async () => {
    const copy = createTempDirectory();
    await copyTree(fileSystems, url, copy);
    return copy;
  };
  const expectedNames = [...readdirSync(await download()), "out"].sort();
  const { status, stderr } = await runCliAsync(directory, [...args, "-o", `${url}/out`, ...ON_SPARK, ...flags]);
  expect(status, stderr).toBe(0);
  const copy = await download();
  expect(readComparableOutput(join(copy, "out"))).toEqual(await runLocally(directory, args));
  expect(readdirSync(copy)).toEqual(expectedNames);
  return stderr + JSON.stringify(readFiles(copy));
}

test.each(sampleCases(["seaweedfs", "minio"], 2))("a chain reads and writes S3 on %s", async (serverName) => {
  const store = await createStore(serverName, INPUT_FILES);
  const text = await expectSameAtUrl(createTempDirectory(JOB_FILES), getArguments(store.url), store.url, [
    "--task-size",
    "400k",
  ]);
  expect(text).not.toContain(CREDENTIALS.secretAccessKey);
  expect(findInLogs(CREDENTIALS.secretAccessKey)).toEqual([]);
  expect(await listPendingKeys(store)).toEqual([]);
});

test("a local input is uploaded for an output on S3, where a killed attempt leaves no pending upload", async () => {
  const store = await createStore("minio", { other: "" });
  // A task waits at 128 MB of backlog, so the first attempt has uploaded a part by the time that it is killed.
  const { directory, markerDirectory } = createFaultyJob({
    reduce: `if (createMarker("killed")) {
      for (let n = 0; n < 150_000; n++) ctx.write.ends("x".repeat(1000), null);
      kill(process.pid);
    }`,
  });
  await expectSameAtUrl(directory, ["run", "job.ts", "in"], store.url, []);
  expect(readdirSync(markerDirectory)).toEqual(["killed"]);
  expect(store.proxy.requests.filter(({ method, query }) => method === "DELETE" && query.uploadId)).not.toEqual([]);
  expect(await listPendingKeys(store)).toEqual([]);
});

test.each(sampleCases(["a local output"], Infinity))("%s is downloaded from --staging-directory", async () => {
  const store = await createStore("minio", { "in.csv": `n\n${generateLines(1000, (n) => n % 7)}` });
  const flags = [...ON_SPARK, "--staging-directory", `${store.url}/staging`];
  await expectSameAsLocal(createTempDirectory(), ["count", `${store.url}/in.csv`, "--by", "n"], flags);
  expect(Object.keys(await store.readObjects())).toEqual(["in.csv"]);
});

// See "Test coverage" in docs/spark.md.
test.runIf(process.env.MAPSHARD_CLUSTER_INSIDE)("a chain reads and writes HDFS", async () => {
  const url = `hdfs://localhost:8020/test/${randomUUID()}`;
  await copyTree(new FileSystemRegistry(), createTempDirectory(INPUT_FILES), url);
  await expectSameAtUrl(createTempDirectory(JOB_FILES), getArguments(url), url, ["--task-size", "400k"]);
});
