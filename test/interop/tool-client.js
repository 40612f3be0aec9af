import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { ROOT } from "../support/jobs.js";

const PYTHON = process.env.MAPSHARD_INTEROP_PYTHON ?? join(ROOT, ".cache/interop/bin/python");

/** One process of tool_server.py. Requests must not overlap. */
export class ToolClient {
  #log = "";

  constructor(toolName, workingDirectory) {
    this.process = spawn(PYTHON, [join(import.meta.dirname, "tool_server.py"), toolName], {
      cwd: workingDirectory,
      env: { ...process.env, SPARK_LOCAL_IP: "127.0.0.1", PYSPARK_PYTHON: PYTHON, TZ: "UTC", LC_ALL: "C.UTF-8" },
    });
    this.closed = once(this.process, "close");
    this.process.stderr.setEncoding("utf8").on("data", (text) => {
      this.#log += text;
    });
    // A write to a process that has exited fails, and `call` then reports its log.
    this.process.stdin.on("error", () => {});
    this.responses = createInterface(this.process.stdout)[Symbol.asyncIterator]();
  }

  async call(method, ...args) {
    this.process.stdin.write(`${JSON.stringify([method, ...args])}\n`);
    const { done, value } = await this.responses.next();
    if (done) throw new Error(`tool_server.py exited:\n${this.#log}`);
    const { result, error } = JSON.parse(value);
    if (error) throw new Error(error);
    return result;
  }

  async close() {
    this.process.stdin.end();
    await this.closed;
  }
}
