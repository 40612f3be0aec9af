// Recognizes binary formats by their magic numbers, so that such a file is not parsed as text.

// biome-ignore-all lint/suspicious/noControlCharactersInRegex: these match the first bytes of binary files.
import { createJobError } from "../util/errors.ts";

/** The bytes needed to match every signature. A tar archive's is at offset 257. */
export const SIGNATURE_BYTES = 265;

const PARQUET = /^PAR1\x15/;
const SEQUENCE_FILE = /^SEQ\x06/;

const getSuffixHint = (suffix: string, command: string) =>
  `Add the suffix ${suffix} to its name, or pipe it through ${command}.`;
const getPipeHint = (command: string) => `Decompress it, or pipe it in: ${command} FILE | mapshard … -`;

const SIGNATURES: readonly [pattern: RegExp, kind: string, hint: string][] = [
  [/^\x1f\x8b\x08/, "gzip data", getSuffixHint(".gz", "gunzip")],
  [/^BZh[1-9](1AY&SY|\x17rE8P\x90)/, "bzip2 data", getSuffixHint(".bz2", "bunzip2")],
  [/^\x28\xb5\x2f\xfd/, "zstd data", getSuffixHint(".zst", "unzstd")],
  // pzstd writes a skippable frame of 4 bytes before each frame.
  [/^\x50\x2a\x4d\x18\x04\0\0\0.{4}\x28\xb5\x2f\xfd/s, "zstd data", getSuffixHint(".zst", "unzstd")],
  [/^\xfd7zXZ\0/, "xz data", getPipeHint("xz -dc")],
  [/^(\x04\x22\x4d|\x02\x21\x4c)\x18/, "lz4 data", getSuffixHint(".lz4", "lz4 -dc")],
  [/^(\xff\x06\0\0sNaPpY|\x82SNAPPY\0)/, "a framing of Snappy that is not Hadoop's", getPipeHint("snzip -dc")],
  [/^\x89LZO\0/, "lzop data", getPipeHint("lzop -dc")],
  [/^PK(\x03\x04|\x05\x06)/, "a zip archive or an Excel workbook", "Extract an archive; save a workbook as CSV."],
  [/^7z\xbc\xaf\x27\x1c/, "a 7-Zip archive", "Extract it first."],
  [/^.{257}ustar( {2})?\0/s, "a tar archive", "Extract it first."],
  [
    PARQUET,
    "a Parquet file",
    "Set the job's input: parquet(Record). A command reads Parquet only from files, and not together with text.",
  ],
  [SEQUENCE_FILE, "a SequenceFile", "Set the job's input: sequenceFile(Key, Value)."],
];

/** Throws if `head` has the signature of a format other than `expected`, which is "text" or a codec's name. */
export function checkSignature(head: Buffer, expected: string, file: string): void {
  const start = head.toString("latin1", 0, SIGNATURE_BYTES);
  const [, kind, hint] = SIGNATURES.find(([pattern]) => pattern.test(start)) ?? [];
  if (kind === undefined || kind === `${expected} data`) return;
  throw createJobError(`expected ${expected}, found ${kind}`, hint, { file, trace: "" });
}

export function detectBinaryFormat(head: Buffer): "parquet" | "sequenceFile" | undefined {
  const start = head.toString("latin1");
  return PARQUET.test(start) ? "parquet" : SEQUENCE_FILE.test(start) ? "sequenceFile" : undefined;
}
