// Step 3: add a partitioner. Departments 10, 20 and 30 each get a file.
import { csv, defineJob, t } from "mapshard";
import { Employee, formatEmployee } from "./employee.ts";

export default defineJob({
  input: csv(Employee, { header: false }),
  key: t.int,
  value: Employee,
  map: (employee, emit) => emit(employee.deptId, employee),
  partition: (dept, _employee, n) => Math.abs(Math.trunc(dept / 10) - 1) % n,
  reducers: 3,
  reduce(dept, employees, emit) {
    for (const employee of employees) emit(dept, formatEmployee(employee));
  },
});
