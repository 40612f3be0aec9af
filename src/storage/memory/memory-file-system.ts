import { createJobError } from "../../util/errors.ts";
import { FileOutputCommitter } from "../file-output-committer.ts";
import type { FileContent, FileStatus, ReadableFile, StagingFileSystem } from "../file-system.ts";
import { toFileContent } from "../file-utils.ts";
import type { CommitterOptions, OutputCommitter, WritableFile } from "../output-committer.ts";
import { assertReplaceable, createOutputExistsError, SUCCESS_FILE } from "../output-layout.ts";

/** Returns a `ReadableFile` that reads `bytes` without copying them. */
export function openMemoryFile({ buffer, byteOffset, length }: Uint8Array): ReadableFile {
  const content = Buffer.from(buffer, byteOffset, length);
  return { size: length, read: async (into, position) => content.subarray(position).copy(into), close: async () => {} };
}

/** The first `size` bytes of `buffer` are the content, and the rest are zero. */
interface MemoryFile {
  buffer: Buffer;
  size: number;
}

/**
 * A file system on the heap of one thread. A path is any text with `/` separators, and is not normalized, so it serves
 * both `memory://` URIs and, as the default file system, relative names.
 */
export class MemoryFileSystem implements StagingFileSystem {
  private readonly files = new Map<string, MemoryFile>();
  private readonly directories = new Set<string>();

  constructor(files: Iterable<readonly [path: string, content: Uint8Array]> = []) {
    for (const [path, content] of files) this.createFile(path).write(content);
  }

  async stat(path: string): Promise<FileStatus | undefined> {
    return this.files.has(path) || this.directories.has(path) ? this.getStatus(path) : undefined;
  }

  async list(directory: string): Promise<FileStatus[]> {
    if (!this.directories.has(directory)) throw createNotFoundError("list", directory);
    const children = this.listDescendants(directory).filter((path) => getParent(path) === directory);
    return children.map((path) => this.getStatus(path));
  }

  async open(path: string): Promise<ReadableFile> {
    return openMemoryFile(this.readFile(path));
  }

  /** Returns a view of the content of `path`. */
  readFile(path: string): Buffer {
    const { buffer, size } = this.getFile(path, "read");
    return buffer.subarray(0, size);
  }

  async write(path: string, content: Uint8Array | FileContent): Promise<void> {
    const file = this.createFile(path);
    file.write(new Uint8Array(0));
    for await (const chunk of toFileContent(content).open()) file.write(chunk);
  }

  createFile(path: string, position?: number): WritableFile & { write(bytes: Uint8Array): void } {
    let file: MemoryFile | undefined;
    let offset = position ?? 0;
    const write = (bytes: Uint8Array) => {
      if (file === undefined) {
        this.addDirectory(getParent(path));
        if (position === undefined) this.files.delete(path);
        file = this.files.getOrInsert(path, { buffer: Buffer.alloc(0), size: 0 });
      }
      resize(file, Math.max(file.size, offset + bytes.length));
      file.buffer.set(bytes, offset);
      offset += bytes.length;
    };
    return { write, close() {} };
  }

  truncate(path: string, size: number): void {
    resize(this.getFile(path, "write"), size);
  }

  async makeDirectory(path: string): Promise<void> {
    this.addDirectory(path);
  }

  async rename(source: string, target: string): Promise<void> {
    if (!this.files.has(source) && !this.directories.has(source)) throw createNotFoundError("rename", source);
    this.addDirectory(getParent(target));
    for (const path of [source, ...this.listDescendants(source)]) {
      const targetPath = target + path.slice(source.length);
      if (this.directories.delete(path)) this.directories.add(targetPath);
      else this.files.set(targetPath, this.files.get(path)!);
      this.files.delete(path);
    }
  }

  async remove(path: string): Promise<void> {
    for (const each of [path, ...this.listDescendants(path)]) {
      this.files.delete(each);
      this.directories.delete(each);
    }
  }

  createCommitter(output: string, options: CommitterOptions): OutputCommitter {
    return new MemoryOutputCommitter(this, output, options);
  }

  private getStatus(path: string): FileStatus {
    const file = this.files.get(path);
    return { path, kind: file ? "file" : "directory", size: file?.size ?? 0, modificationTime: 0 };
  }

  private getFile(path: string, action: string): MemoryFile {
    const file = this.files.get(path);
    if (file === undefined) throw createNotFoundError(action, path);
    return file;
  }

  private addDirectory(path: string): void {
    for (let directory = path; directory !== "" && !this.directories.has(directory); directory = getParent(directory))
      this.directories.add(directory);
  }

  private listDescendants(path: string): string[] {
    if (!this.directories.has(path)) return [];
    return [...this.directories, ...this.files.keys()].filter((each) => each.startsWith(`${path}/`));
  }
}

/** Stages in a sibling of `output`, and renames it into place. Of two concurrent jobs, the second commit checks again. */
class MemoryOutputCommitter extends FileOutputCommitter {
  private readonly output: string;
  private readonly options: CommitterOptions;

  constructor(fileSystem: MemoryFileSystem, output: string, options: CommitterOptions) {
    super(fileSystem, `${output}.staging-${crypto.randomUUID()}`);
    this.output = output;
    this.options = options;
  }

  override async setupJob(): Promise<void> {
    await this.assertOutputAvailable();
    await super.setupJob();
  }

  protected override async publish(): Promise<void> {
    const { fileSystem, stagingDirectory, output } = this;
    await fileSystem.write(`${stagingDirectory}/${SUCCESS_FILE}`, new Uint8Array(0));
    await this.assertOutputAvailable();
    // Each call takes effect before it returns, so no reader runs between the two.
    await Promise.all([fileSystem.remove(output), fileSystem.rename(stagingDirectory, output)]);
  }

  private async assertOutputAvailable(): Promise<void> {
    const { fileSystem, output, options } = this;
    if (!options.overwrite && (await fileSystem.stat(output))) throw createOutputExistsError(output);
    await assertReplaceable(fileSystem, output, options.protectedPaths);
  }
}

function getParent(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf("/")));
}

function resize(file: MemoryFile, size: number): void {
  if (size > file.buffer.length) file.buffer = Buffer.concat([file.buffer], Math.max(size, 2 * file.buffer.length));
  if (size < file.size) file.buffer.fill(0, size, file.size);
  file.size = size;
}

function createNotFoundError(action: string, path: string): Error {
  return createJobError(`Cannot ${action} ${path}: it does not exist.`, undefined, { isStorageError: true });
}
