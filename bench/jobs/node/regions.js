import { forEachLine, writeLine } from "./files.js";

const totals = new Map();
await forEachLine((line) => {
  const [, region, name, amount] = line.split(" ");
  const total = totals.get(name);
  if (total) total.amount += Number(amount);
  else totals.set(name, { region, amount: Number(amount) });
});

for (const name of [...totals.keys()].sort()) {
  const { region, amount } = totals.get(name);
  writeLine(region, `${name}\t${amount}`);
}
