import { forEachLine, writeLine } from "./files.js";

await forEachLine((line) => {
  const [id, name, job, manager, hired, salary, bonus, dept] = line.split(",");
  writeLine(dept, `${+dept}\t${+id}\t${name}\t${job}\t${+(manager || -1)}\t${hired}\t${+salary}\t${+bonus}\t${+dept}`);
});
