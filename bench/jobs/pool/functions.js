// Usage: functions.js QUERY INPUT OUTPUT
// One worker thread per core parses a byte range with csv-parse. It assumes that no quoted cell holds a line break.
import { once } from "node:events";
import { createReadStream, openSync, readSync, statSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { parse } from "csv-parse";
import { countConversions, getClient, getFingerprint } from "../user-functions.ts";

const MAX_LINE_BYTES = 1 << 16;

// Each worker builds a Map with `add`. The main thread joins the Maps with `merge`, and prints each value with `format`.
const queries = {
  agents: {
    header: "client,requests,bytes",
    add(groups, [, bytes, agent]) {
      const totals = groups.getOrInsertComputed(getClient(agent), () => [0, 0]);
      totals[0]++;
      totals[1] += Number(bytes);
    },
    merge: (a, b) => [a[0] + b[0], a[1] + b[1]],
    format: String,
  },
  deduplicate: {
    header: "fingerprint,id,copies",
    add: (groups, [id, text]) => groups.getOrInsertComputed(getFingerprint(text), () => [Number(id), 0])[1]++,
    merge: (a, b) => [Math.min(a[0], b[0]), a[1] + b[1]],
    format: String,
  },
  funnel: {
    header: "user,conversions",
    add: (groups, [user, time, action]) => groups.getOrInsertComputed(user, () => []).push(Number(time), action),
    merge: (a, b) => a.concat(b),
    format(cells) {
      const clicks = [];
      for (let i = 0; i < cells.length; i += 2) clicks.push({ time: cells[i], action: cells[i + 1] });
      return countConversions(clicks.sort((a, b) => a.time - b.time));
    },
  },
};

/** Returns the offset of the first line that starts after `position`. */
function findLineStart(descriptor, position) {
  const buffer = Buffer.alloc(MAX_LINE_BYTES);
  readSync(descriptor, buffer, { position });
  return position + buffer.indexOf("\n") + 1;
}

if (isMainThread) {
  const [query, input, output] = process.argv.slice(2);
  const { header, merge, format } = queries[query];
  const [descriptor, { size }, workerCount] = [openSync(input), statSync(input), availableParallelism()];
  const starts = Array.from({ length: workerCount }, (_, i) =>
    findLineStart(descriptor, Math.floor((size * i) / workerCount)),
  );
  const runWorker = (start, i) =>
    once(
      new Worker(import.meta.filename, { workerData: { query, input, start, end: starts[i + 1] ?? size } }),
      "message",
    );
  const [groups, ...others] = (await Promise.all(starts.map(runWorker))).flat();
  for (const other of others)
    for (const [key, value] of other) groups.set(key, groups.has(key) ? merge(groups.get(key), value) : value);
  writeFileSync(output, `${header}\n${Array.from(groups, ([key, value]) => `${key},${format(value)}\n`).join("")}`);
} else {
  const { query, input, start, end } = workerData;
  const { add } = queries[query];
  const groups = new Map();
  const parser = createReadStream(input, { start, end: end - 1, highWaterMark: 1 << 18 }).pipe(parse());
  parser.on("data", (cells) => add(groups, cells)).on("end", () => parentPort.postMessage(groups));
}
