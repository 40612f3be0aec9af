// Prepares a training corpus: filter, exact and near-duplicate removal, a seeded shuffle, a 98/1/1 split and shards.
// Usage: node pipeline.ts [SHARD_SIZE]
import { crc32 } from "node:zlib";
import { Dataset, jsonl } from "mapshard";
import { computeBandHashes, tokenize } from "./minhash.ts";

const MIN_WORD_COUNT = 10;
const [maxFileSize = "256m"] = process.argv.slice(2);

const documents = Dataset.read<{ id: string; text: string }>("documents.jsonl")
  .filter(({ text }) => tokenize(text).length >= MIN_WORD_COUNT)
  .distinct("text");

// Documents that share a band hash are near-duplicates. All but the first in each group are removed.
const nearDuplicates = documents
  .flatMap(({ id, text }) => computeBandHashes(text).map((bandHash) => ({ id, bandHash })))
  .groupBy("bandHash")
  .mapGroups((_key, rows) => rows.drop(1));

// The split depends only on `id`, so a document keeps its split when the corpus grows.
const getSplit = (id: string) => ["test", "validation"][crc32(id) % 100] ?? "train";

await documents
  .join(nearDuplicates, "id", { type: "anti" })
  .shuffle({ seed: 42 })
  .map((document) => ({ ...document, split: getSplit(document.id) }))
  .write("out", jsonl(), { partitionBy: "split", maxFileSize, overwrite: true });
