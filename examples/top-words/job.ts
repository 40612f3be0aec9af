// The most frequent words, in two stages: count them, then sort by count.
import { defineJob, from, t } from "mapshard";
import count from "./count.ts";

export default defineJob({
  input: from(count),
  params: { top: t.int.default(5) },
  // With one key, reduce sees every word, in the order of sortBy.
  key: t.none,
  value: t.record({ word: t.text, frequency: t.long }),
  map: ({ key: word, value: frequency }, emit) => emit(null, { word, frequency }),
  sortBy: ["-frequency", "word"],
  reduce(_key, words, emit, { params }) {
    let rank = 0;
    for (const { word, frequency } of words) {
      if (++rank > params.top) break;
      emit(rank, [word, frequency]);
    }
  },
});
