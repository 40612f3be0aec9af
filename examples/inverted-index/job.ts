// For each word, the documents that contain it and its frequency in each.
import { basename } from "node:path";
import { defineJob, t } from "mapshard";

export default defineJob({
  key: t.text,
  value: t.text,
  map(line, emit, ctx) {
    const document = basename(ctx.file);
    for (const word of line.toLowerCase().match(/\p{L}+/gu) ?? []) emit(word, document);
  },
  reduce(word, documents, emit) {
    const counts = new Map<string, number>();
    for (const document of documents) counts.set(document, (counts.get(document) ?? 0) + 1);
    // Values arrive in input order, so the documents are in order too.
    emit(word, Array.from(counts, ([document, count]) => `${document}:${count}`).join(" "));
  },
  // `reduce` keeps no state between keys, so one partition can be reduced on several cores.
  independentKeys: true,
});
