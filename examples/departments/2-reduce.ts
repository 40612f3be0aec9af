// Step 2: add a reduce. The shuffle sorts and groups by key, so it needs the `key` and `value` types.
import { csv, defineJob, t } from "mapshard";
import { Employee, formatEmployee } from "./employee.ts";

export default defineJob({
  input: csv(Employee, { header: false }),
  key: t.int,
  value: Employee,
  map: (employee, emit) => emit(employee.deptId, employee),
  reduce(dept, employees, emit) {
    for (const employee of employees) emit(dept, formatEmployee(employee));
  },
});
