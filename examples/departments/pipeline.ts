// job.ts as a Dataset: a custom partitioner gives departments 10, 20 and 30 a file each.
import { csv, Dataset, text } from "mapshard";
import { Employee, formatEmployee } from "./employee.ts";

await Dataset.read("employees.csv", csv(Employee, { header: false }))
  .partitionBy("deptId", (dept, _employee, n) => Math.abs(Math.trunc(dept / 10) - 1) % n, 3)
  .map((employee) => [employee.deptId, formatEmployee(employee)])
  .write("out", text(), { overwrite: true });
