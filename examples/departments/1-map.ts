// Step 1: a map-only job. There is no shuffle, so the output keeps the input order.
import { csv, defineJob } from "mapshard";
import { Employee, formatEmployee } from "./employee.ts";

export default defineJob({
  input: csv(Employee, { header: false }),
  map: (employee, emit) => emit(employee.deptId, formatEmployee(employee)),
  reducers: 0,
});
