import {
  closeSync,
  constants,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  realpathSync,
  renameSync,
  type Stats,
  statSync,
  truncateSync,
} from "node:fs";
import { dirname, join, sep } from "node:path";
import { createUsageError } from "../../util/errors.ts";
import { formatPath } from "../../util/formatting.ts";
import type { FileStatus, StagingFileSystem } from "../file-system.ts";
import { toFileContent } from "../file-utils.ts";
import type { WritableFile } from "../output-committer.ts";
import { isHidden } from "../output-layout.ts";
import { toAbsolutePath } from "../paths.ts";
import { createBrokenLinkError, readFully, removeLargeTree, toDiskError, withDiskErrors, writeFully } from "./disk.ts";
import { LocalOutputCommitter } from "./local-committer.ts";

/** A glob is first looked up as a literal path, and may exceed the maximum length of a name. */
const NOT_FOUND_CODES = ["ENOENT", "ENOTDIR", "ELOOP", "ENAMETOOLONG"];

/**
 * The local disk. It makes synchronous system calls: a worker has no other work meanwhile, and a round trip to the libuv
 * thread pool costs more than a read from the page cache.
 */
export const localFileSystem: StagingFileSystem = {
  separator: sep,

  async stat(path) {
    const stats = statIfExists(path);
    if (stats === undefined) {
      if (statIfExists(path, lstatSync)) throw createBrokenLinkError(path);
      return undefined;
    }
    const status = toFileStatus(toAbsolutePath(path), stats);
    // `list` reports a FIFO as `special`, since one that the user did not name may never have a writer.
    return stats.isFIFO() ? { ...status, kind: "pipe", size: 0, modificationTime: 0 } : status;
  },

  async list(directory, filter = () => true) {
    const names = withReadErrors(directory, () => readdirSync(directory));
    return names.filter((name) => filter(name)).map((name) => statEntry(join(directory, name)));
  },

  resolveLinks: (path) => withReadErrors(path, () => realpathSync.native(path)),

  async open(path) {
    const { size } = withReadErrors(path, () => statSync(path));
    const descriptor = withReadErrors(path, () => openSync(path, "r"));
    return {
      size,
      read: async (into, position) => withReadErrors(path, () => readFully(descriptor, into, position)),
      close: async () => withReadErrors(path, () => closeSync(descriptor)),
    };
  },

  async write(path, content, { mode } = {}) {
    const file = new LocalWritableFile(path, undefined, mode);
    file.write(new Uint8Array(0));
    for await (const chunk of toFileContent(content).open()) file.write(chunk);
  },

  createFile: (path, position) => new LocalWritableFile(path, position),

  truncate: (path, size) => withWriteErrors(path, () => truncateSync(path, size)),

  async makeDirectory(path) {
    withWriteErrors(path, () => mkdirSync(path, { recursive: true }));
  },

  async rename(source, target) {
    withWriteErrors(target, () => {
      mkdirSync(dirname(target), { recursive: true });
      renameSync(source, target);
    });
  },

  remove: async (path) => withDiskErrors("remove", path, undefined, () => removeLargeTree(path)),

  createCommitter: (output, options) => new LocalOutputCommitter(localFileSystem, output, options),
};

/** Opens the file for each write, so that a task may write any number of files, and leaks no descriptor if it dies. */
class LocalWritableFile implements WritableFile {
  private readonly path: string;
  private readonly mode: number | undefined;
  private position: number;
  private flags: number;

  constructor(path: string, position?: number, mode?: number) {
    this.path = path;
    this.mode = mode;
    this.position = position ?? 0;
    this.flags = constants.O_WRONLY | constants.O_CREAT | (position === undefined ? constants.O_TRUNC : 0);
  }

  write(bytes: Uint8Array): void {
    withWriteErrors(this.path, () => {
      if (this.flags & constants.O_CREAT) mkdirSync(dirname(this.path), { recursive: true });
      const descriptor = openSync(this.path, this.flags, this.mode);
      try {
        writeFully(descriptor, bytes, this.position);
      } finally {
        closeSync(descriptor);
      }
    });
    // Without O_CREAT, a file that was removed meanwhile is an error, and not a file with a hole.
    this.flags = constants.O_WRONLY;
    this.position += bytes.length;
  }

  close(): void {}
}

function withReadErrors<Result>(path: string, operation: () => Result): Result {
  return withDiskErrors("read", path, undefined, operation);
}

function withWriteErrors<Result>(path: string, operation: () => Result): Result {
  return withDiskErrors("write", path, "-o", operation);
}

function statIfExists(path: string, stat = statSync): Stats | undefined {
  try {
    return stat(path, { throwIfNoEntry: false });
  } catch (error) {
    if (NOT_FOUND_CODES.includes((error as NodeJS.ErrnoException).code!)) return undefined;
    throw toDiskError(error, "read", path);
  }
}

function toFileStatus(path: string, stats: Stats): FileStatus {
  const kind = stats.isFile() ? "file" : stats.isDirectory() ? "directory" : "special";
  return { path, kind, size: stats.size, modificationTime: stats.mtimeMs };
}

/** Returns the status of `path`, which a directory listing has named. */
function statEntry(path: string): FileStatus {
  try {
    const stats = statIfExists(path);
    if (stats) return toFileStatus(path, stats);
    if (path.includes("\ufffd") && !statIfExists(path, lstatSync))
      throw createUsageError(`Cannot read ${formatPath(path)}: its name is not valid UTF-8.`, "Rename it.");
    withReadErrors(path, () => lstatSync(path));
    return { path, kind: "broken-link", size: 0, modificationTime: 0 };
  } catch (error) {
    // A hidden entry is not read, so it need not be readable.
    if (isHidden(path)) return { path, kind: "special", size: 0, modificationTime: 0 };
    throw error;
  }
}
