// The source end of a fused map loop: a reader's scan as code, which tasks/map-compiler.ts joins to operators and a sink.
import type { Code } from "../codegen/code.ts";

/**
 * The fast path of a `RecordReader`, over the input that it has loaded: a chunk of text, or a batch of columns. It shares
 * the reader's position, so `RecordReader.next` can take over at any record. Readers that share one object save
 * generating its code again.
 */
export interface RecordSource {
  /** State that differs between the readers of one task. It is passed to each call, because a binding would recompile. */
  argument?: unknown;
  /** Whether the loaded input may be scanned. Checked before each run of the loop. */
  canScan(): boolean;
  generateCode(loop: LoopControl): SourceCode;
  /** The file offset that the loop has reached, for progress. Default: that of the reader. */
  getByteOffset?(): number;
}

/** What the loop offers to a scan. */
export interface LoopControl {
  /** An expression for `RecordSource.argument`. */
  readonly argument: Code;
  /** An expression for the position at which the current record starts. */
  readonly recordStart: Code;
  /** A statement that leaves the record at the current position to `RecordReader.next`. To rewind as well, throw. */
  readonly fallBack: Code;
  /** A statement that continues from the current position without counting a record. */
  readonly skip: Code;
}

export interface SourceCode extends ScanCode {
  /** Statements that declare `position`, and any other variables that last for the whole loop. */
  readonly prologue: Code;
  /** The variable that holds the position of the next record: a byte offset, or a row index. */
  readonly position: Code;
  /** An expression that is true if a record starts at `position`. */
  readonly hasNext: Code;
  /** A statement that stores `position` in the reader. */
  readonly savePosition: Code;
  /** True if every record passes the terms of `ReadSchema.predicate` that are not redundant. It lacks the exclusive columns. */
  readonly appliesPredicate?: boolean;
  /** True if a `TextSlice` in a record can have a `dictionaryId`. */
  readonly hasDictionaryIds?: boolean;
}

export interface ScanCode {
  /** Statements that read one record and advance the position past it. They must be safe to repeat. */
  readonly statements: Code;
  /** An expression for the record, evaluated after `statements`. */
  readonly record: Code;
}
