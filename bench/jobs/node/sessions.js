import { forEachLine, writeLine } from "./files.js";

const visits = new Map();
await forEachLine((line) => {
  const [user, time] = line.split(",");
  const times = visits.get(user);
  if (times) times.push(Number(time));
  else visits.set(user, [Number(time)]);
});

for (const user of [...visits.keys()].sort()) {
  const times = visits.get(user).sort((a, b) => a - b);
  const starts = times.filter((time, i) => i === 0 || time - times[i - 1] > 1800);
  writeLine("all", `${user}\t${starts.length}`);
}
