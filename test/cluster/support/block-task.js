// A Pipes task without the engine. Map tasks send blocks of their input round-robin, and reduce tasks append them to a file.

import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { serveAttempt } from "../../../src/cluster/hadoop/transport.ts";

const { blockSize, fault } = JSON.parse(readFileSync("plan.json", "utf8"));

async function map({ work, storage, count, properties }) {
  const { path, start, length } = work.split;
  const file = await storage.open(path);
  const block = Buffer.alloc(blockSize);
  const key = Buffer.alloc(8);
  for (let offset = start; offset < start + length; offset += blockSize) {
    const size = await file.read(block.subarray(0, Math.min(blockSize, start + length - offset)), offset);
    key.writeBigUInt64BE(BigInt(offset));
    // The last reducer receives no records.
    await work.emit((offset / blockSize) % (work.reducers - 1), key, block.subarray(0, size));
    count("blocks", "bytes", size);
  }
  await file.close();
  writeFileSync(
    `out/split-${start}`,
    JSON.stringify({ path, length, attempt: properties["mapreduce.task.attempt.id"] }),
  );
}

async function reduce({ work }) {
  const part = `out/part-r-0000${work.partition}`;
  writeFileSync(part, "");
  for await (const { value } of work.records) appendFileSync(part, value);
}

serveAttempt(async (attempt) => {
  console.log("Standard output goes to the task's log.");
  const isFirstAttempt = attempt.properties["mapreduce.task.attempt.id"].endsWith("_0");
  mkdirSync("out");
  await (attempt.work.kind === "map" ? map(attempt) : reduce(attempt));

  const shouldCrash =
    fault === "crash once" && isFirstAttempt && (attempt.work.partition ?? attempt.work.split.start) === 0;
  if (shouldCrash) writeFileSync("out/from-a-dead-attempt", "");
  await attempt.publish("out");
  if (shouldCrash) process.kill(process.pid, "SIGKILL");
});
