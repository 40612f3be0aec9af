import { defineJoinInput } from "../inputs/join.js";
import { defineQuery } from "./define-query.js";

const RIGHT_TABLES = { q1: "small", q2: "medium", q3: "medium", q4: "medium", q5: "big" };

/** db-benchmark's joins. As there, the result has every column of both tables. */
export const join = Object.entries(RIGHT_TABLES).map(([query, table]) =>
  defineQuery("join", query, {
    input: defineJoinInput(table),
    files: ["x.csv", `${table}.csv`],
    floatColumns: ["v1", "v2"],
  }),
);
