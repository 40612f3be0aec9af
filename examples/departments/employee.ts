import { type Infer, t } from "mapshard";

/** A row of employees.csv, which has no header: columns bind in this order. */
export const Employee = t.record({
  empId: t.int,
  name: t.text,
  position: t.text,
  otherId: t.int.default(-1),
  hireDate: t.text,
  salary: t.int,
  bonus: t.int.default(0),
  deptId: t.int,
});

/** Formats a row like `toString` in the Java job: `Employee{empId=7369, name=SMITH, …}`. */
export function formatEmployee(employee: Infer<typeof Employee>): string {
  const fields = Object.entries(employee).map(([name, value]) => `${name}=${value}`);
  return `Employee{${fields.join(", ")}}`;
}
