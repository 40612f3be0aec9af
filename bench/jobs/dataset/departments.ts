import { csv, Dataset, t, text } from "mapshard";

const Employee = t.record({
  empId: t.int,
  name: t.text,
  position: t.text,
  managerId: t.int.default(-1),
  hireDate: t.text,
  salary: t.int,
  bonus: t.int.default(0),
  deptId: t.int,
});
const [input, output] = process.argv.slice(2) as [string, string];

await Dataset.read(input, csv(Employee, { header: false }))
  .partitionBy("deptId", (dept, _employee, n) => (Math.trunc(dept / 10) - 1) % n, 8)
  .map((employee) => ({ key: employee.deptId, value: employee }))
  .write(output, text(t.int, Employee));
