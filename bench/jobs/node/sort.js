import { forEachLine, writeLine } from "./files.js";

const rows = [];
await forEachLine((line) => rows.push({ key: line.slice(0, line.indexOf("\t")), line }));

rows.sort((a, b) => (a.key < b.key ? -1 : a.key > b.key ? 1 : 0));
for (const { line } of rows) writeLine("all", line);
