import { digestLines } from "../digest.js";
import { createHdfsDigest, uploadInput, useJavaOnYarn, useMapshardOnYarn } from "../engines/yarn.js";
import { employees, prose } from "../inputs/core.js";

const defineYarnWorkload = (name, input) => ({
  name,
  input,
  implementations: [useMapshardOnYarn(name), useJavaOnYarn(name)],
  digest: createHdfsDigest(digestLines),
});

/** Two of the core workloads at 2 GB, from HDFS to HDFS on the test cluster. */
export const cluster = [
  defineYarnWorkload("departments", uploadInput(employees, 4)),
  defineYarnWorkload("words", uploadInput(prose, 4.3)),
];
