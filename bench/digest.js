import { execFileSync } from "node:child_process";
import { closeSync, openSync, readdirSync, readSync, statSync } from "node:fs";
import { join, sep } from "node:path";
import { CLI } from "./engines/mapshard.js";

// A digest function maps an output path to a string that must be equal for all engines.

const TAB = 9;
const NEWLINE = 10;
const MAX_LINE_BYTES = 4 << 20;

/** Digests the lines, ignoring their order and their distribution over files. */
export const digestLines = (output) => computeDigest(output, () => {});

/** Digests the text that `mapshard cat` prints, for binary or compressed outputs. */
export function digestDecodedLines(output) {
  const textFd = openSync(`${output}.txt`, "w");
  execFileSync(process.execPath, [CLI, "cat", output], { stdio: ["ignore", textFd, "inherit"] });
  closeSync(textFd);
  return digestLines(`${output}.txt`);
}

/** Digests the lines, and throws unless their keys (up to the first tab) ascend across the files in name order. */
export function digestKeyOrderedLines(output) {
  let previous = "";
  return computeDigest(output, (bytes, start, end) => {
    let keyEnd = start;
    while (keyEnd < end && bytes[keyEnd] !== TAB) keyEnd++;
    // As Latin-1, string order is byte order.
    const key = bytes.toString("latin1", start, keyEnd);
    if (key < previous) throw new Error(`out of order: ${JSON.stringify(key)} follows ${JSON.stringify(previous)}`);
    previous = key;
  });
}

/** Returns a digest function that also throws unless `getSortKey(fields)` ascends. Fields are comma-separated. */
export const createSortedDigest = (getSortKey) => (output) => {
  let previous;
  return computeDigest(output, (bytes, start, end) => {
    const key = getSortKey(bytes.toString("latin1", start, end).split(","));
    if (key < previous) throw new Error(`out of order: ${JSON.stringify(key)} follows ${JSON.stringify(previous)}`);
    previous = key;
  });
};

/** Digests each file separately, ignoring file names. */
export const digestFiles = (output) => listDataFiles(output).map(digestLines).sort().join("; ");

/** Sums two 32-bit hashes of each line. A sum ignores order and, unlike xor, detects duplicates. */
function computeDigest(output, checkLine) {
  const sums = new Uint32Array(2);
  let lineCount = 0;
  for (const file of listDataFiles(output)) {
    forEachLine(file, (bytes, start, end) => {
      checkLine(bytes, start, end);
      let a = 0x811c9dc5 | 0;
      let b = end - start;
      for (let i = start; i < end; i++) {
        a = Math.imul(a ^ bytes[i], 0x01000193);
        b = (Math.imul(b, 0x2c1b3c6d) + bytes[i]) | 0;
      }
      sums[0] += mixHash(a);
      sums[1] += mixHash(b);
      lineCount++;
    });
  }
  return `${lineCount} lines, digest ${Buffer.from(sums.buffer).toString("hex")}`;
}

/** A non-linear finalizer, so that differences in two lines do not cancel in the sum. */
function mixHash(hash) {
  const mixed = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  return mixed ^ (mixed >>> 13);
}

/** Returns `output` if it is a file, or else its descendant files, skipping names that start with `_` or `.`. */
export function listDataFiles(output) {
  if (statSync(output).isFile()) return [output];
  return readdirSync(output, { recursive: true })
    .filter((path) => !path.split(sep).some((name) => /^[._]/.test(name)))
    .sort()
    .map((path) => join(output, path))
    .filter((path) => statSync(path).isFile());
}

function forEachLine(path, visit) {
  const buffer = Buffer.allocUnsafe(MAX_LINE_BYTES);
  const fd = openSync(path);
  try {
    for (let position = 0; ;) {
      const bytes = buffer.subarray(0, readSync(fd, buffer, { position }));
      if (bytes.length === 0) return;
      let start = 0;
      for (let end = bytes.indexOf(NEWLINE); end >= 0; end = bytes.indexOf(NEWLINE, start)) {
        visit(bytes, start, end);
        start = end + 1;
      }
      if (start === 0)
        throw new Error(`${path}: the line at byte ${position} has no newline within ${MAX_LINE_BYTES} bytes`);
      position += start;
    }
  } finally {
    closeSync(fd);
  }
}
