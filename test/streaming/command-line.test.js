import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync, gzipSync, inflateSync } from "node:zlib";
import { expect, test } from "vitest";
import { runCli } from "../support/jobs.js";
import { PROSE } from "./cases.js";
import { createJobDirectory, isMissing, readPartFiles, runStreaming } from "./support.js";

test.each([
  ["-partitioner com.example.ByCity", "com.example.ByCity"],
  ["-reducer com.example.Sum", "com.example.Sum"],
  ["-inputformat org.apache.hadoop.mapred.lib.NLineInputFormat", "NLineInputFormat"],
  ["-outputformat org.apache.hadoop.mapred.SequenceFileOutputFormat", "SequenceFileOutputFormat"],
  ["-inputreader StreamXmlRecordReader,begin=<a>", "StreamXmlRecordReader"],
  ["-io typedbytes", "typedbytes"],
  ["-D stream.map.output=rawbytes", "stream.map.output=rawbytes"],
  ["-D textinputformat.record.delimiter=;", "textinputformat.record.delimiter"],
  ["-D mapred.output.key.comparator.class=my.Order", "my.Order"],
  ["-D mapred.output.value.groupfn.class=my.Groups", "group.comparator.class"],
  ["-D mapred.reduce.tasks=some", "mapreduce.job.reduces must be an integer"],
  ["-D mapred.output.compress=true -D mapred.output.compression.codec=com.hadoop.LzopCodec", "LzopCodec"],
  ["-D mapreduce.job.partitioner.class=my.Parts", "mapreduce.job.partitioner.class"],
  ["-fs hdfs://elsewhere", "hdfs://elsewhere"],
  ["-reducer absent.py", '"absent.py" was not found'],
  ["-reducer sum.py", "chmod +x"],
  ["-files absent.py", "absent.py, does not exist"],
  ["-files sum.py#../up", "is not a valid file name"],
  ["-maper cat", "mapper"],
])("%s is rejected with an error that names it", (args, name) => {
  const { status, stderr, directory } = runStreaming("a\n", "-mapper", "cat", ...args.split(" "));
  expect(stderr).toContain(name);
  expect(status).toBe(2);
  expect(existsSync(join(directory, "out"))).toBe(false);
});

test("a side-effect file in the task's output directory fails the job", () => {
  // biome-ignore lint/suspicious/noTemplateCurlyInString: shell syntax
  const { stderr } = runStreaming("a\n", "-mapper", "sh -c 'cat >${mapreduce_task_output_dir#file:}/side'");
  expect(stderr).toContain('wrote "side" to mapreduce_task_output_dir');
});

test("an aggregate error names the key with the invalid value or aggregator", () => {
  const getError = (line) => runStreaming(line, "-mapper", "cat", "-reducer", "aggregate").stderr;
  expect(getError("LongValueSum:a\t1.5\n")).toMatch(/"1.5" is not a 64-bit integer.*\n {2}key: "LongValueSum:a"/);
  expect(getError("Sum:a\t1\n")).toMatch(/Unknown aggregator "Sum".*\n {2}key: "Sum:a"/);
});

test("inputs may be lists, globs and URIs, and properties may come from files", () => {
  const conf = "<configuration><property><name>mapred.reduce.tasks</name><value>0</value></property></configuration>";
  const directory = createJobDirectory({ a: "a", b: "b", c1: "c1", c2: "c2", d: "d", "job.xml": conf });
  const inputs = ["-input", "a,c{1,2}", "b", "-input", `file:${directory}/d`];
  const args = ["-conf", "job.xml", "-Dmapred.textoutputformat.separator=!", "-jt", "local", ...inputs, "-verbose"];
  expect(runCli(directory, ["streaming", ...args, "-mapper", "cat", "-output", `file://${directory}/out`]).status).toBe(
    0,
  );
  expect(Object.values(readPartFiles(join(directory, "out")))).toEqual(["a!\n", "c1!\n", "c2!\n", "b!\n", "d!\n"]);
});

test("mapreduce.job.maps sets the number of splits", () => {
  expect(runStreaming(PROSE, "-D", "mapred.map.tasks=4", "-mapper", "cat").input.splits).toBe(4);
});

test("compressed input is decompressed, and Hadoop's properties compress the output", () => {
  const input = { "in/data.gz": gzipSync(Buffer.from("b\n\xff\na\n", "latin1")) };
  const readPart = (name, ...args) => {
    const { parts } = runStreaming(
      input,
      "-D",
      "mapreduce.output.fileoutputformat.compress=true",
      ...args,
      "-mapper",
      "cat",
    );
    return Buffer.from(parts[name], "latin1");
  };
  const gzip = "mapred.output.compression.codec=org.apache.hadoop.io.compress.GzipCodec";
  expect(gunzipSync(readPart("part-00000.gz", "-D", gzip)).toString("latin1")).toBe("a\t\nb\t\n\xff\t\n");
  expect(inflateSync(readPart("part-00000.deflate")).toString("latin1")).toBe("a\t\nb\t\n\xff\t\n");
});

const PYTHON = process.env.MAPSHARD_MRJOB_PYTHON ?? "python3";

test.skipIf(isMissing("mrjob", PYTHON, "-c", "import mrjob.job"))(
  "an mrjob job has the same output as with mrjob's inline runner",
  () => {
    const directory = createJobDirectory({ "in/prose": PROSE });
    const runPython = (...args) =>
      execFileSync(PYTHON, ["most_used_word.py", ...args], { cwd: directory, encoding: "latin1", stdio: "pipe" });
    // What mrjob's Hadoop runner passes for a job with SORT_VALUES.
    const sortValues = "-D mapreduce.partition.keypartitioner.options=-k1,1 -D stream.num.map.output.key.fields=2";
    const common = `streaming -files most_used_word.py#job.py ${sortValues} -partitioner org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner`;
    const runStep = (number, input, output, roles, ...more) => {
      const programs = roles.flatMap((role) => [`-${role}`, `${PYTHON} job.py --step-num=${number} --${role}`]);
      const args = [
        ...common.split(" "),
        "-input",
        input,
        "-output",
        output,
        "-numReduceTasks",
        "2",
        ...programs,
        ...more,
      ];
      const { stdout, stderr, status } = runCli(directory, [...args, "--json"]);
      expect(status, stderr).toBe(0);
      return JSON.parse(stdout).counters;
    };

    expect(runStep(0, "in", "counted", ["mapper", "combiner", "reducer"])["Text.Lines"]).toBe(300);
    runStep(1, "counted", "out", ["reducer"], "-mapper", "cat");
    const sortLines = (text) => text.split("\n").sort();
    const expected = sortLines(runPython("--no-conf", "-r", "inline", "in/prose"));
    expect(expected.length).toBeGreaterThan(4);
    expect(sortLines(Object.values(readPartFiles(join(directory, "out"))).join(""))).toEqual(expected);
  },
);

test("a finding's remedy names a Streaming option", () => {
  const { findings } = runStreaming("a\n", "-mapper", "cat", "-reducer", "cat", "-numReduceTasks", "3");
  expect(findings.map(({ remedy }) => remedy)).toEqual([expect.stringContaining("-numReduceTasks")]);
});
