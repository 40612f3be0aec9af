// What the driver reads of an input before its tasks start: the header of raw rows, and the layout of a table.
import type { FileInspector, InputFormat } from "../formats/format.ts";
import type { InputFile } from "../plan/split.ts";
import type { ReadableFile } from "../storage/file-system.ts";
import { listOptionalFields } from "../types/field-path.ts";
import { InternedHeader, type TableHeader } from "../types/header.ts";
import { addErrorLocation } from "../util/errors.ts";
import { KB } from "../util/numbers.ts";

const INSPECTION_BUFFER_BYTES = 64 * KB;

/** Its calls share a buffer, and so must not overlap. */
export function createFileInspector(openFile: (path: string) => Promise<ReadableFile>): FileInspector {
  let buffer: Buffer | undefined;
  return async (path, read) => {
    buffer ??= Buffer.alloc(INSPECTION_BUFFER_BYTES);
    const file = await openFile(path);
    try {
      return await read({ path, file, start: 0, end: 0, buffer });
    } catch (error) {
      throw addErrorLocation(error, { file: path });
    } finally {
      await file.close();
    }
  };
}

/** Returns the header of the first file that is not empty, if `format` reads raw rows (`t.row`). */
export async function readFirstHeader(
  { readHeader }: InputFormat<unknown>,
  files: readonly Pick<InputFile, "path" | "rowHeader">[],
  inspectFile: FileInspector,
): Promise<TableHeader | undefined> {
  let header = files[0]?.rowHeader;
  for (const { path } of readHeader ? files : []) {
    header = await inspectFile(path, readHeader!);
    if (header) break;
  }
  // The driver decodes rows too, when it formats the heaviest keys.
  if (header) InternedHeader.intern(header);
  return header;
}

/** Whether `resolveTable` could find a layout. Most runs need not load it. */
export function mayNeedLayout(
  { findAbsentFields, record }: InputFormat<unknown>,
  files: readonly InputFile[],
): boolean {
  if (findAbsentFields === undefined) return false;
  return files.some((file) => file.baseDirectory) || (files.length > 1 && listOptionalFields(record).length > 0);
}
