import { type FileRange, getSplitBytes, type InputFiles, type Split } from "../plan/split.ts";
import { KB, sumBy } from "../util/numbers.ts";
import { createSeededRandom } from "../util/random.ts";

/** Each split gets a new instance of the job, so the split count must not depend on the worker count. */
const MAX_SPLITS_PER_INPUT = 8;
const TARGET_SPLIT_BYTES = 512 * KB;

/**
 * Stratified sampling of byte ranges. Divides the concatenated files into `rangeCount` equal strata, and picks one range
 * in each, at a seeded random offset, so that periodic input does not bias the sample. The ranges total `sampleBytes`.
 */
export function planSampleRanges(inputs: InputFiles, rangeCount: number, sampleBytes: number): Split[] {
  const files = inputs.flatMap((inputFiles, input) => inputFiles.map((file) => ({ ...file, input })));
  const totalBytes = sumBy(files, (file) => file.size);
  const gapBytes = Math.max(totalBytes - sampleBytes, 0) / rangeCount;
  const random = createSeededRandom(rangeCount);
  const rangesByInput = inputs.map((): FileRange[] => []);
  let fileIndex = 0;
  let fileStart = 0;
  for (let stratum = 0; stratum < rangeCount; stratum++) {
    const offset = random() * gapBytes;
    const start = Math.round((totalBytes * stratum) / rangeCount + offset);
    const end = Math.round((totalBytes * (stratum + 1)) / rangeCount + offset - gapBytes);
    for (; fileIndex < files.length && fileStart <= end; fileStart += files[fileIndex++]!.size) {
      const { path, spool, input, size } = files[fileIndex]!;
      const range = { path, spool, start: Math.max(start - fileStart, 0), end: Math.min(end - fileStart, size) };
      if (range.start < range.end || size === 0) rangesByInput[input]!.push(range);
      if (fileStart + size > end) break;
    }
  }
  const splits: Split[] = [];
  rangesByInput.forEach((ranges, input) => {
    const splitCount = Math.min(Math.ceil(getSplitBytes({ ranges }) / TARGET_SPLIT_BYTES), MAX_SPLITS_PER_INPUT);
    const rangesPerSplit = Math.ceil(ranges.length / Math.max(splitCount, 1));
    for (let first = 0; first < ranges.length; first += rangesPerSplit)
      splits.push({ index: splits.length, input, ranges: ranges.slice(first, first + rangesPerSplit) });
  });
  return splits;
}
