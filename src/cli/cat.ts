import type { Command } from "commander";
import { listFilesInPartOrder } from "../driver/read-output.ts";
import { writeToStdout } from "../driver/single-file-committers.ts";
import type { ByteChunks } from "../io/buffered-reader.ts";
import { normalizeEncoding } from "../io/charsets.ts";
import { FileSystemRegistry } from "../storage/file-system-registry.ts";
import { LF, startsWithByteOrderMark } from "../util/ascii.ts";

export function addCatCommand(program: Command): void {
  program
    .command("cat")
    .description("print a job's output, or any supported file, as text")
    .argument("<paths...>", "files, directories and globs, or - for standard input")
    .option("--encoding <name>", "the encoding of text files (default: utf-8)")
    .addHelpText("after", "\nExample:\n  mapshard cat out | head")
    .action(async (paths: string[], { encoding }: { encoding?: string }) => {
      await writeToStdout(concatenateFiles(paths, encoding && normalizeEncoding(encoding)));
    });
}

/** Removes each file's byte order mark, and appends a newline if the file does not end with one. */
async function* concatenateFiles(paths: readonly string[], encoding: string | undefined): ByteChunks {
  const { findPartitionMembers, readAsText } = await import("../driver/text-view.ts");
  const fileSystems = new FileSystemRegistry();
  const files = await listFilesInPartOrder(paths, fileSystems);
  let members: ReadonlyMap<string, string>[] | undefined;
  for (const [index, file] of files.entries()) {
    const getMembers = async () => {
      members ??= await findPartitionMembers(files, fileSystems);
      return members[index]!;
    };
    let lastByte: number | undefined;
    for await (const chunk of readAsText(file, fileSystems, encoding, getMembers)) {
      const text = lastByte === undefined && startsWithByteOrderMark(chunk) ? chunk.subarray(3) : chunk;
      lastByte = text.at(-1) ?? lastByte;
      yield text;
    }
    if (lastByte !== undefined && lastByte !== LF) yield Buffer.from("\n");
  }
}
