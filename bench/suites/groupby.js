import { groupbyTable } from "../inputs/groupby.js";
import { defineQuery } from "./define-query.js";

const FLOAT_COLUMNS = {
  q1: [],
  q2: [],
  q3: ["v3"],
  q4: ["v1", "v2", "v3"],
  q5: ["v3"],
  q6: ["median", "stddev"],
  q7: [],
  q8: ["v3"],
  q9: ["r2"],
  q10: ["v3"],
};

/** The group-by queries of db-benchmark. Each run includes reading the CSV file and writing the answer. */
export const groupby = Object.entries(FLOAT_COLUMNS).map(([query, floatColumns]) =>
  defineQuery("groupby", query, { input: groupbyTable, floatColumns }),
);
