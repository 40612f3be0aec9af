import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createFileOffsetSlots, createSharedFileWriter } from "../../src/executor/shared-file.ts";
import { BlockStore, createMemoryPool } from "../../src/shuffle/block-store.ts";
import { FileOutputCommitter, TaskAttemptOutput } from "../../src/storage/file-output-committer.ts";
import { localFileSystem } from "../../src/storage/local/local-file-system.ts";
import { createTempDirectory, readFiles } from "../support/jobs.js";

test.each([1, 5, 12, 100])(
  "ranges that wait for their offset in %i bytes of memory are in order",
  async (bufferBytes) => {
    const [outputDirectory, scratchDirectory] = [createTempDirectory(), createTempDirectory()];
    const blockStore = new BlockStore(createMemoryPool(0), join(scratchDirectory, "run"));
    const slots = createFileOffsetSlots(4);
    const attempts = slots.map(({ index }) => new TaskAttemptOutput(localFileSystem, outputDirectory, `${index}`));
    const [a, b, c, d] = slots.map((slot) =>
      createSharedFileWriter(attempts[slot.index], "part", slot, Buffer.alloc(bufferBytes), blockStore),
    );
    for (const text of ["four ", "fourteen ", "4"]) d.write(Buffer.from(text));
    for (const text of ["two ", "twelve ", "2 "]) b.write(Buffer.from(text));
    a.write(Buffer.from("one "));
    a.close();
    b.write(Buffer.from("late "));
    for (const writer of [b, c, d]) writer.close();

    const committer = new FileOutputCommitter(localFileSystem, outputDirectory);
    for (const attempt of attempts) await committer.commitTask(attempt.getCommitMessage());
    await committer.commitJob();
    expect(readFiles(outputDirectory)).toEqual({ part: "one two twelve 2 late four fourteen 4" });
    expect(readdirSync(scratchDirectory)).toEqual([]);
  },
);
