import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { buildSync } from "esbuild";
import { expect } from "vitest";
import { CLI, ROOT } from "./jobs.js";

const FENCE = /^( *)```(\S*)(.*)\n([\s\S]*?)^\1```$/gm;
/** A command prints these only if it takes seconds, as on a busy machine. */
const PROGRESS_LINE = /^(stage .*)?(map|reduce|commit) +\d+% .* s\n/gm;

/** A page's fenced blocks, in order. A `diff` block comes as the whole file that it leaves. */
export function parseCodeBlocks(markdown) {
  const files = new Map();
  return Array.from(markdown.matchAll(FENCE), ({ 1: indent, 2: language, 3: info, 4: body, index }) => {
    const line = markdown.slice(0, index).split("\n").length;
    const words = info.split(" ");
    let text = body.replace(new RegExp(`^${indent}`, "gm"), "");
    const file = words.find((word) => word.includes(".")) ?? /^\/\/ ([\w./-]+\.\w+)$/m.exec(text.split("\n")[0])?.[1];
    if (language === "diff") text = applyDiff(files.get(file), text, line);
    if (file) files.set(file, text);
    const isTypeScript = language === "ts" || /\.ts$/.test(file);
    return { line, language, words, file, text, isTypeScript };
  });
}

function applyDiff(original, diff, line) {
  const lines = diff.trimEnd().split("\n");
  const hunks = lines.join("\n").split(/^@@.*\n/m);
  return hunks.reduce((text, hunk) => {
    const dropLines = (sign) =>
      hunk
        .replace(/\n?$/, "\n")
        .replace(new RegExp(`^\\${sign}.*\\n`, "gm"), "")
        .replace(/^./gm, "");
    if (!text?.includes(dropLines("+"))) throw new Error(`The diff at line ${line} does not apply to its file.`);
    return text.replace(dropLines("+"), () => dropLines("-"));
  }, original);
}

/** A directory in which mapshard is installed, and the repository's examples are linked. */
export class DocsProject {
  constructor(directory) {
    this.directory = directory;
    this.write("package.json", '{ "type": "module" }');
    this.link(join(ROOT, "examples"), "examples");
    this.link(ROOT, "node_modules/mapshard");
    for (const name of ["@types", "vitest"]) this.link(join(ROOT, "node_modules", name), `node_modules/${name}`);
    this.write("node_modules/.bin/mapshard", `#!/bin/sh\nexec "${process.execPath}" "${CLI}" "$@"\n`, { mode: 0o755 });
  }

  runBlock(block) {
    const { language, words, file, text, line, isTypeScript } = block;
    if (file?.startsWith("examples/"))
      expect(readFileSync(join(ROOT, file), "utf8")).toContain(text.replace(`// ${file}\n`, ""));
    else if (file) this.write(file, text);
    if (language === "console")
      for (const command of text.split(/^\$ /m).slice(1)) this.runTranscript(command, words.includes("fails"));
    else if (words.includes("output")) expectOutput(this.printed, text);
    else if (isTypeScript && !words.includes("no-run")) this.execute(file ?? this.write(`line-${line}.ts`, text), text);
  }

  write(name, text, options) {
    mkdirSync(dirname(join(this.directory, name)), { recursive: true });
    writeFileSync(join(this.directory, name), text, options);
    return name;
  }

  link(target, name) {
    mkdirSync(dirname(join(this.directory, name)), { recursive: true });
    symlinkSync(target, join(this.directory, name));
  }

  execute(file, text) {
    if (text.includes('from "vitest"')) return this.runShell(`node node_modules/vitest/vitest.mjs run ${file}`);
    const outfile = join(this.directory, ".snippet.mjs");
    buildSync({
      absWorkingDir: this.directory,
      entryPoints: [file],
      outfile,
      bundle: true,
      format: "esm",
      packages: "external",
    });
    this.runShell("node .snippet.mjs");
  }

  runTranscript(transcript, mayFail) {
    const [, command, expected] = /^((?:.*\\\n)*.*)\n([\s\S]*)$/.exec(transcript);
    this.runShell(command.replace(/\bnpx mapshard\b/, "mapshard"), mayFail);
    if (expected.trim() !== "") expectOutput(this.printed, expected);
  }

  runShell(command, mustFail = false) {
    const PATH = [join(this.directory, "node_modules/.bin"), dirname(process.execPath), process.env.PATH].join(
      delimiter,
    );
    const env = { ...process.env, PATH, NO_COLOR: "1", LC_ALL: "C" };
    const { status, stdout } = spawnSync("bash", ["-o", "pipefail", "-c", `exec 2>&1\n${command}`], {
      cwd: this.directory,
      env,
      encoding: "utf8",
    });
    this.printed = stdout.replace(PROGRESS_LINE, "");
    expect(status !== 0, `${command}\nexited with ${status}, and printed:\n${stdout}`).toBe(mustFail);
  }
}

/** `…` stands for any text, and all white space is alike, so a page may wrap and align what is printed. */
function expectOutput(lastOutput, expected) {
  const collapseWhitespace = (text) => text.trim().replace(/\s+/g, " ");
  const fragments = collapseWhitespace(expected).split(/ ?… ?/);
  const pattern = new RegExp(`^${fragments.map((piece) => piece.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join(".*")}$`);
  if (!pattern.test(collapseWhitespace(lastOutput))) expect(lastOutput).toBe(expected);
}
