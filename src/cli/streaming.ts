import { type Command, Option } from "commander";
import type { StreamingCommandLine } from "../frontends/streaming/command-line.ts";
import { createUsageError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import { addRunFlags, collectPairs, collectValues, parseInteger, type RunFlags } from "./flags.ts";
import { runInTerminal } from "./terminal-run.ts";

const EXAMPLE = `
Hadoop's options can start with one dash, as in Hadoop, or with two.

Example:
  mapshard streaming -files map.py,reduce.py -input logs -output out -mapper map.py -reducer reduce.py`;

/** Deprecated options, and unsupported ones that are parsed so that the error can name them. */
const HIDDEN_OPTIONS = [
  "file <paths...>",
  "cacheFile <paths...>",
  "cacheArchive <paths...>",
  "fs <uri>",
  "inputreader <class>",
];

/** These configure a cluster or its client, and do not affect the result. */
const IGNORED_OPTIONS = ["jt <address>", "libjars <jars>", "mapdebug <script>", "reducedebug <script>", "background"];

export function addStreamingCommand(program: Command): void {
  const command = program
    .command("streaming")
    .description("run a Hadoop Streaming command line, with no JVM")
    .requiredOption("--input <paths...>", "files, directories and globs; may be repeated")
    .option("--mapper <command>", "a program and its arguments, run without a shell")
    .option("--combiner <command>", "a program to run on sorted batches of the mapper's output")
    .option("--reducer <command>", "a program, aggregate or NONE (default: the identity reducer)")
    .option("--numReduceTasks <n>", "the number of part files (default: 1)", parseInteger)
    .option("--partitioner <class>", "KeyFieldBasedPartitioner or BinaryPartitioner")
    .option("-D <name=value>", "set a Hadoop property; may be repeated", collectPairs)
    .option("--conf <file>", "read properties from an XML file", collectValues)
    .option("--cmdenv <name=value>", "set an environment variable for the programs; may be repeated", collectPairs)
    .option("--files <paths>", "comma-separated files for each task's directory; path#name renames", collectValues)
    .option("--archives <paths>", "comma-separated archives to extract in each task's directory", collectValues)
    .option("--inputformat <class>", "TextInputFormat or KeyValueTextInputFormat")
    .option("--outputformat <class>", "TextOutputFormat")
    .option("--io <protocol>", "text or keyonlytext")
    .option("--lazyOutput", "write no empty part files")
    .allowExcessArguments()
    .addHelpText("after", EXAMPLE);
  command.addOption(new Option("--jobconf <name=value>").argParser(collectPairs).hideHelp());
  for (const flags of [...HIDDEN_OPTIONS, ...IGNORED_OPTIONS]) command.addOption(new Option(`--${flags}`).hideHelp());
  const hadoopOptionNames = command.options.map((option) => option.attributeName());
  acceptSingleDashOptions(addRunFlags(command));
  // As in Hadoop, `-output counts.txt` is a directory.
  command.setOptionValue("singleFile", false);

  command.action(async (flags: StreamingCommandLine & RunFlags) => {
    const [unexpectedArgument] = command.args;
    if (unexpectedArgument !== undefined)
      throw createUsageError(
        `Unexpected argument ${formatValue(unexpectedArgument)}.`,
        "Quote a command together with its arguments, as in -mapper 'python3 map.py'.",
      );
    const { runStreaming } = await import("../driver/run-streaming.ts");
    const runFlags = Object.fromEntries(Object.entries(flags).filter(([name]) => !hadoopOptionNames.includes(name)));
    await runInTerminal(runFlags as unknown as RunFlags, (options) => runStreaming(flags, options));
  });
}

/** Adds a second dash to long options, because Commander would parse `-output` as `-o utput`. */
function acceptSingleDashOptions(command: Command): void {
  const parse = command.parseOptions.bind(command);
  command.parseOptions = (args) =>
    parse(args.map((arg) => (arg === "-info" ? "--help" : arg.replace(/^-(?=[a-z]\w+$)/, "--"))));
}
