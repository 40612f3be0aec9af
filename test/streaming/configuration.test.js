// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Hadoop and shell syntax
import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { JobProperties } from "../../src/frontends/streaming/properties.ts";
import { getTaskVariables } from "../../src/frontends/streaming/task-environment.ts";
import { runStreaming } from "./support.js";

const toFlags = (properties) => Object.entries(properties).flatMap((pair) => ["-D", pair.join("=")]);

test.each([
  [{ "mapreduce.map.env": "A=1,B=x=y z,C=" }, { A: "1", B: "x=y z", C: "" }],
  [{ "mapreduce.reduce.env": "A=1", "mapreduce.reduce.env.B": "2" }, {}],
  [{ "mapred.map.child.env": "A=1" }, { A: "1" }],
  [{ "mapred.child.env": "A=1" }, { A: "1" }],
  [{ "mapred.child.env": "A=1", "mapreduce.map.env": "B=2" }, { B: "2" }],
  [
    { "mapreduce.map.env": "A=1,B=2", "mapreduce.map.env.A": "3,4" },
    { A: "3,4", B: "2" },
  ],
  [{ "mapreduce.admin.user.env": "A=1", "mapreduce.map.env": "A=2,A=3" }, { A: "1:2:3" }],
  [
    { "mapreduce.map.env": "A=$PATH<CPS>{{PWD}}/bin,B=${PWD}$NOT_SET_ANYWHERE" },
    { A: `${process.env.PATH}:/task/bin`, B: "/task" },
  ],
])("the map tasks' variables for %j", (properties, expected) => {
  expect(getTaskVariables(new JobProperties(Object.entries(properties)), "map", "/task")).toEqual(expected);
});

test("mappers and combiners get mapreduce.map.env, reducers get mapreduce.reduce.env, and -cmdenv overrides both", () => {
  const appendVariables = `sh -c 'sed "s/$/ $PHASE$FIXED/"'`;
  const { parts, stderr } = runStreaming(
    "key\tvalue\n",
    ...toFlags({ "mapreduce.map.env": "PHASE=map,FIXED=?", "mapreduce.reduce.env.PHASE": "reduce" }),
    ...["-cmdenv", "FIXED=!", "-mapper", appendVariables, "-combiner", appendVariables, "-reducer", appendVariables],
  );
  expect(parts, stderr).toEqual({ "part-00000": "key\tvalue map! map! reduce!\n" });
});

test("a program is found on the PATH of its phase, inside a shipped directory", () => {
  const { parts, stderr } = runStreaming(
    { "in/data": "a\n", "tools/to-upper": "#!/bin/sh\ntr a-z A-Z\n" },
    ...toFlags({ "mapreduce.map.env": "PATH=./tools:$PATH", tmpfiles: "tools" }),
    ...["-mapper", "to-upper"],
  );
  expect(parts, stderr).toEqual({ "part-00000": "A\t\n" });
});

test("white space around a class name or a keyword is ignored", () => {
  const properties = { "mapred.partitioner.class": "\n HashPartitioner\n", "fs.defaultFS": " file:/// " };
  const { parts, stderr } = runStreaming("a\n", ...toFlags(properties), "-mapper", "cat");
  expect(parts, stderr).toEqual({ "part-00000": "a\t\n" });
});

test("fs.permissions.umask-mode applies to a local output", () => {
  const { directory } = runStreaming("a\n", "-D", "fs.permissions.umask-mode=077", "-mapper", "cat");
  expect(["out", "out/part-00000"].map((name) => statSync(join(directory, name)).mode & 0o777)).toEqual([0o700, 0o600]);
});

test.each(["out/part-00000#lookup", "out#lookup"])("--overwrite does not remove the shipped %s", (entry) => {
  const files = { "in/data": "a\n", "out/part-00000": "previous" };
  const { status, stderr } = runStreaming(files, "-files", entry, "-mapper", "cat", "--overwrite");
  expect(stderr).toContain("an input of this job");
  expect(status).toBe(2);
});

test("a request to skip subdirectories is rejected, since they would be read", () => {
  const property = "mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs";
  const { status, stderr } = runStreaming("a\n", "-D", `${property}=true`, "-mapper", "cat");
  expect(stderr).toContain(property);
  expect(status).toBe(2);
});
