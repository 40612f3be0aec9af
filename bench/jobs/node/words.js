import { forEachLine, writeLine } from "./files.js";

const counts = new Map();
await forEachLine((line) => {
  for (const word of line.split(" ")) {
    const count = counts.get(word);
    if (count) count.n++;
    else counts.set(word, { n: 1 });
  }
});

for (const word of [...counts.keys()].sort()) writeLine("all", `${word}\t${counts.get(word).n}`);
