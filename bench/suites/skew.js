import { digestLines } from "../digest.js";
import { useDuckdb } from "../engines/duckdb.js";
import { useMapshard } from "../engines/mapshard.js";
import { employees, skewedEmployees, visits } from "../inputs/core.js";

const ONE_REDUCER = { flags: ["--reducers", "1"] };

export const skew = [
  {
    name: "departments",
    input: employees,
    implementations: [
      useMapshard("departments"),
      useMapshard("departments", ONE_REDUCER),
      useMapshard("departments", { flags: ["--memory", "256m"] }),
      useDuckdb("departments"),
    ],
    digest: digestLines,
  },
  {
    name: "departments-skewed",
    input: skewedEmployees,
    implementations: [useMapshard("departments"), useDuckdb("departments")],
    digest: digestLines,
    baseline: "departments",
  },
  {
    name: "sessions",
    input: visits,
    implementations: [useMapshard("sessions"), useMapshard("sessions", ONE_REDUCER), useDuckdb("sessions")],
    digest: digestLines,
  },
];
