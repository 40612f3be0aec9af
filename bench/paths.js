import { join, resolve } from "node:path";

export const getRepositoryPath = (...segments) => join(import.meta.dirname, "..", ...segments);

export const getJobPath = (...segments) => getRepositoryPath("bench", "jobs", ...segments);

/** The cache holds generated inputs, installed engines and temporary directories. */
export const getCachePath = (...segments) =>
  resolve(process.env.MAPSHARD_BENCH_DIR || getRepositoryPath(".cache", "bench"), ...segments);
