// Reads the start or the footer of a source's file, in the calling process.
import { locateFileError } from "../../driver/read-output.ts";
import { openDecodedFile } from "../../io/decoded-file.ts";
import type { ReadableFile } from "../../storage/file-system.ts";
import type { FileSystemRegistry } from "../../storage/file-system-registry.ts";
import { KB } from "../../util/numbers.ts";

export const PEEK_BYTES = 64 * KB;

/** Unless `isBinary`, `read` gets the file decompressed and as UTF-8. An error gets the file's path and line. */
export type FilePeeker = <Result>(
  path: string,
  isBinary: boolean,
  read: (file: ReadableFile) => Promise<Result>,
) => Promise<Result>;

export function createFilePeeker(fileSystems: FileSystemRegistry, encoding: string | undefined): FilePeeker {
  return async (path, isBinary, read) => {
    const storedFile = await fileSystems.open(path);
    const file = isBinary ? storedFile : await openDecodedFile(storedFile, path, encoding);
    try {
      return await read(file);
    } catch (error) {
      throw await locateFileError(error, path, file);
    } finally {
      await file.close();
    }
  };
}

export async function readHead(file: ReadableFile, byteCount = PEEK_BYTES): Promise<Buffer> {
  const head = Buffer.allocUnsafe(byteCount);
  return head.subarray(0, await file.read(head, 0));
}
