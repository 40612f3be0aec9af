// Detects a text file's character encoding, and converts it to UTF-8.

import { LF } from "../util/ascii.ts";
import { createJobError, createUsageError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import type { ByteChunks } from "./buffered-reader.ts";

export const UTF8 = "utf-8";
const ENCODING_BY_BOM: Record<string, string> = { efbbbf: UTF8, fffe: "utf-16le", feff: "utf-16be" };
const UTF32_BOM = /^(fffe0000|0000feff)/;
/** Match the hexadecimal form of four printable ASCII characters. */
const UTF16_WITHOUT_BOM = { "utf-16le": /^((0[9ad]|[2-7].)00){4}/, "utf-16be": /^(00(0[9ad]|[2-7].)){4}/ };

/** Returns the WHATWG name of the encoding `label`. Throws a usage error if it is unknown. */
export function normalizeEncoding(label: string): string {
  try {
    return new TextDecoder(label).encoding;
  } catch {
    const hint = "Use a name that TextDecoder supports, such as windows-1252, gb18030, shift_jis or utf-16le.";
    throw createUsageError(`Unknown encoding ${formatValue(label)}.`, hint);
  }
}

/**
 * Returns the encoding of the file that starts with `head`. A byte order mark (BOM) overrides `option`. UTF-32, and
 * UTF-16 without a BOM or `option`, are rejected, because their NUL bytes would be accepted as UTF-8.
 */
export function resolveEncoding(head: Buffer, option: string | undefined, file: string): string {
  const start = head.toString("hex", 0, 8);
  const details = { file, trace: "" };
  if (UTF32_BOM.test(start))
    throw createJobError(
      "the file is UTF-32",
      "Convert it, or pipe it in: iconv -f utf-32 -t utf-8 FILE | mapshard … -",
      details,
    );
  const encoding = ENCODING_BY_BOM[start.slice(0, 6)] ?? ENCODING_BY_BOM[start.slice(0, 4)] ?? option;
  if (encoding !== undefined) return encoding;
  const [detected] = Object.entries(UTF16_WITHOUT_BOM).find(([, pattern]) => pattern.test(start)) ?? [];
  if (detected === undefined) return UTF8;
  const hint = `Pass --encoding ${detected}, or --encoding utf-8 to keep the NUL bytes.`;
  throw createJobError("every other byte is NUL, as in UTF-16 without a byte order mark", hint, details);
}

/** Converts `chunks` to UTF-8. The text before an invalid byte is yielded before the error, so that its line can be computed. */
export async function* transcode(chunks: ByteChunks, encoding: string, file: string): ByteChunks {
  const decoder = new TextDecoder(encoding, { fatal: true });
  let inputOffset = 0;
  let outputOffset = 0;
  let previous: Buffer = Buffer.alloc(0);
  const hint =
    encoding === "euc-kr"
      ? "Set --encoding to the file's actual encoding, or convert Windows's Korean text: iconv -f cp949 -t utf-8 FILE"
      : "Set --encoding to the file's actual encoding.";
  const createError = (reason: string) => createJobError(reason, hint, { file, offset: outputOffset, trace: "" });

  for await (const chunk of chunks) {
    const text = tryDecode(decoder, chunk);
    const valid =
      text === undefined ? decodeValidPrefix(chunk, getLastLine(previous, inputOffset, encoding), encoding) : undefined;
    const utf8 = Buffer.from(text ?? valid!.text);
    outputOffset += utf8.length;
    yield utf8;
    if (valid) throw createError(`byte ${inputOffset + valid.byteLength} is not valid ${encoding}`);
    inputOffset += chunk.length;
    previous = chunk;
  }
  if (tryDecode(decoder) === undefined) throw createError(`the file ends inside a ${encoding} character`);
}

/** Returns undefined for invalid bytes. Without `bytes`, flushes `decoder`. */
function tryDecode(decoder: InstanceType<typeof TextDecoder>, bytes?: Buffer): string | undefined {
  try {
    const text = decoder.decode(bytes, { stream: bytes !== undefined });
    // Node's EUC-KR lacks the syllables that Windows adds, and decodes their first bytes as control characters.
    return decoder.encoding === "euc-kr" && /[\x80-\x9f]/.test(text) ? undefined : text;
  } catch {
    return undefined;
  }
}

/** Returns the last line of `chunk`, which starts on a character boundary. `endOffset` is the chunk's end in the file. */
function getLastLine(chunk: Buffer, endOffset: number, encoding: string): Buffer {
  const line = chunk.subarray(chunk.lastIndexOf(LF) + 1);
  return encoding.startsWith("utf-16") ? line.subarray((endOffset - line.length) % 2) : line;
}

/** TextDecoder does not report an error's offset, so this decodes `chunk` byte by byte, after the preceding `context`. */
function decodeValidPrefix(chunk: Buffer, context: Buffer, encoding: string): { text: string; byteLength: number } {
  const decoder = new TextDecoder(encoding, { fatal: true });
  tryDecode(decoder, context);
  const valid = { text: "", byteLength: 0 };
  for (let offset = 0; offset < chunk.length; offset++) {
    const text = tryDecode(decoder, chunk.subarray(offset, offset + 1));
    if (text === undefined) break;
    valid.text += text;
    if (text !== "") valid.byteLength = offset + 1;
  }
  return valid;
}
