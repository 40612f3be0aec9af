// Rows in temporary files: the result of an action, and a cache.

import { readRecords } from "../driver/read-output.ts";
import type { InputFormat } from "../formats/format.ts";
import type { FileStatus } from "../storage/file-system.ts";
import { FileSystemRegistry } from "../storage/file-system-registry.ts";
import { createUsageError } from "../util/errors.ts";
import { yieldToEventLoop } from "./cancellation-points.ts";
import type { LogicalNode, RowSchema } from "./logical-plan.ts";
import type { TemporaryDirectory } from "./temporary-files.ts";

export interface RowFilesContent {
  /** A result of `createRowFormat`. */
  readonly format: InputFormat<unknown>;
  readonly schema: RowSchema;
  /** In row order. */
  readonly files: readonly FileStatus[];
}

/** A counted reference to a directory of rows, which is removed when the last reference is disposed of. */
export class RowFiles implements Disposable {
  private readonly directory: TemporaryDirectory;
  private readonly content: RowFilesContent;
  /** All references to `directory` that have not been disposed of. */
  private readonly references: Set<RowFiles>;

  constructor(directory: TemporaryDirectory, content: RowFilesContent, references = new Set<RowFiles>()) {
    this.directory = directory;
    this.content = content;
    this.references = references.add(this);
  }

  /**
   * Returns a reference for an action that has just been called, as by `return cached.toArray()` at the end of a `using`
   * block. It expires, so that an action that fails early leaks nothing: call `createScan` before waiting for any I/O.
   */
  reserve(): RowFiles {
    if (!this.references.has(this)) return this;
    const reference = this.createReference();
    void yieldToEventLoop().then(() => reference[Symbol.dispose]());
    return reference;
  }

  /** Returns a scan of the files, which exist until `resources` is disposed of. */
  createScan(inputName: string, resources: DisposableStack): LogicalNode<"scan"> {
    if (!this.references.has(this))
      throw createUsageError(
        "The pipeline reads a cached dataset that has been disposed of.",
        "Start each action on it before its `using` block ends, or before dispose().",
      );
    resources.use(this.createReference());
    return { kind: "scan", inputs: [], inputName, label: "cache", isIntermediate: true, ...this.content };
  }

  /** Yields the rows in batches of bounded size. */
  async *readBatches(): AsyncGenerator<unknown[], void> {
    const { format, files } = this.content;
    const fileSystems = new FileSystemRegistry();
    for (const { path } of files)
      for await (const records of readRecords(path, format, fileSystems))
        yield records.map((record) => (record as { value: unknown }).value);
  }

  [Symbol.dispose](): void {
    if (this.references.delete(this) && this.references.size === 0) this.directory[Symbol.dispose]();
  }

  private createReference(): RowFiles {
    return new RowFiles(this.directory, this.content, this.references);
  }
}
