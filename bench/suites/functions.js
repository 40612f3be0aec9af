import { useDuckdbScript } from "../engines/duckdb.js";
import { usePipeline } from "../engines/mapshard.js";
import { useWorkerPool } from "../engines/node.js";
import { usePolars } from "../engines/python.js";
import { clicks, documents, requests } from "../inputs/functions.js";
import { defineQuery } from "./define-query.js";

/** Queries whose logic is a user's function, which every engine calls once for each row or group. */
export const functions = Object.entries({ agents: requests, deduplicate: documents, funnel: clicks }).map(
  ([query, input]) =>
    defineQuery("functions", query, {
      input,
      implementations: [
        usePipeline(`functions/${query}`),
        useDuckdbScript("functions", query),
        usePolars(query, "functions"),
        useWorkerPool("functions", query),
      ],
    }),
);
