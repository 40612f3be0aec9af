import { expect, test } from "vitest";
import { readJson } from "../support/jobs.js";
import { cases, selectCommonCounters } from "./cases.js";
import { FIXTURE_DIRECTORY, isMissing, runStreaming } from "./support.js";

const absent = { python3: isMissing("Python", "python3", "--version"), awk: isMissing("awk", "awk", "1") };

for (const { name, needs, files, args } of cases) {
  test.skipIf(absent[needs])(`${name} produces the bytes and counters of Hadoop Streaming`, () => {
    const { stderr, parts, counters = {} } = runStreaming(files, ...args);
    expect({ parts, counters: selectCommonCounters(counters) }, stderr).toEqual(
      readJson(FIXTURE_DIRECTORY, `${name}.json`),
    );
  });
}
