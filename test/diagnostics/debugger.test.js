// Each test starts Node with --inspect-brk on a free loopback port, and attaches over the DevTools protocol.
import { spawn } from "node:child_process";
import { on, once } from "node:events";
import { mkdirSync, realpathSync, symlinkSync } from "node:fs";
import { SourceMap } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { CLI, createTempDirectory, ROOT, readFiles } from "../support/jobs.js";

const FILES = {
  "sales.csv": "shop,amount\nnorth,7\n",
  "job.ts": `import { csv, defineJob, t } from "mapshard";
    interface Unused { field: string }
    export default defineJob({ input: csv(t.record({ shop: t.text, amount: t.int })), key: t.text, value: t.int,
      map(sale, emit) {
        debugger;
        emit(sale.shop, 1);
      } });`,
  "pipeline.mts": `import { agg, csv, Dataset, t } from "mapshard";
    interface Unused { field: string }
    const sales = Dataset.read("sales.csv", csv(t.record({ shop: t.text, amount: t.int })))
      .map((sale) => {
        debugger;
        return { shop: sale.shop };
      }).groupBy("shop").aggregate({ count: agg.count() });
    export default sales;
    if (import.meta.main) await sales.write("out", undefined, { workers: 2 });`,
  "host.mjs": `import { runJob } from "mapshard"; await runJob("job.ts", { input: "sales.csv", output: "out" });`,
};

async function attachDebugger(child) {
  let log = "";
  for await (const [chunk] of on(child.stderr, "data")) {
    log += chunk;
    if (/ws:\S+\s/.test(log)) break;
  }
  const socket = new WebSocket(/ws:\S+/.exec(log)[0]);
  const events = on(socket, "message", { close: ["close"] });
  await once(socket, "open");
  const scripts = new Map();
  const receive = async (predicate) => {
    for (;;) {
      const message = JSON.parse((await events.next()).value[0].data);
      if (message.method === "Debugger.scriptParsed") scripts.set(message.params.scriptId, message.params);
      if (predicate(message)) return message.params ?? message.result;
    }
  };
  return {
    scripts,
    send: (method, params) => socket.send(JSON.stringify({ id: 1, method, params })),
    waitForPause: () => receive(({ method }) => method === "Debugger.paused"),
    waitForValue: async () => (await receive(({ result }) => result?.result)).result.value,
    close: () => socket.close(),
  };
}

/** The file and line that a debugger shows for `location`. */
function findSourcePosition({ url, sourceMapURL }, { lineNumber, columnNumber }) {
  if (!sourceMapURL) return { url, line: lineNumber + 1 };
  const sourceMap = new SourceMap(JSON.parse(Buffer.from(sourceMapURL.split(",")[1], "base64")));
  const { originalSource, originalLine } = sourceMap.findEntry(lineNumber, columnNumber);
  return { url: originalSource, line: originalLine + 1 };
}

test.each([
  ["a job in the command", "job.ts", [CLI, "run", "job.ts", "sales.csv", "-o", "out"]],
  ["a job in runJob", "job.ts", ["host.mjs"]],
  ["a Dataset in the command", "pipeline.mts", [CLI, "run", "pipeline.mts", "-o", "out"]],
  ["a Dataset in a script", "pipeline.mts", ["pipeline.mts"]],
])("a debugger statement of %s stops at its source line, with the entire record", async (_, name, args) => {
  const cwd = realpathSync(createTempDirectory(FILES));
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(ROOT, join(cwd, "node_modules/mapshard"), "junction");
  const child = spawn(process.execPath, ["--inspect-brk=127.0.0.1:0", ...args], { cwd });
  onTestFinished(() => child.kill("SIGKILL"));
  const client = await attachDebugger(child);
  client.send("Debugger.enable");
  client.send("Runtime.runIfWaitingForDebugger");
  await client.waitForPause();
  client.send("Debugger.resume");

  const [{ location, callFrameId }] = (await client.waitForPause()).callFrames;
  const position = findSourcePosition(client.scripts.get(location.scriptId), location);
  expect(position).toEqual({ url: pathToFileURL(join(cwd, name)).href, line: 5 });
  client.send("Debugger.evaluateOnCallFrame", { callFrameId, expression: "sale", returnByValue: true });
  expect(await client.waitForValue()).toEqual({ shop: "north", amount: 7 });
  client.close();
  expect(await once(child, "exit")).toEqual([0, null]);
  expect(Object.values(readFiles(join(cwd, "out"))).join("")).toMatch(/north\W+(count":)?1/);
});
