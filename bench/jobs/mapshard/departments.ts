import { csv, defineJob, t } from "mapshard";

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

export default defineJob({
  input: csv(Employee, { header: false }),
  key: t.int,
  value: Employee,
  map: (employee, emit) => emit(employee.deptId, employee),
  partition: (dept, _employee, n) => (Math.trunc(dept / 10) - 1) % n,
  reducers: 8,
});
