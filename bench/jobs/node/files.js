import { createReadStream, mkdirSync, openSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const [input, output] = process.argv.slice(2);
mkdirSync(output);

/** Splitting chunks is faster than `readline`. */
export async function forEachLine(visit) {
  let rest = "";
  for await (const chunk of createReadStream(input, "utf8")) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop();
    for (const line of lines) visit(line);
  }
  if (rest) visit(rest);
}

const files = new Map();

export function writeLine(name, line) {
  let file = files.get(name);
  if (!file) {
    file = { fd: openSync(join(output, `part-${name}`), "w"), pending: "" };
    files.set(name, file);
  }
  file.pending += `${line}\n`;
  if (file.pending.length > 65_536) flushFile(file);
}

function flushFile(file) {
  writeFileSync(file.fd, file.pending);
  file.pending = "";
}

process.once("exit", () => files.forEach(flushFile));
