// The first stage: a word count, which can also run alone.
import { defineJob, sum, t } from "mapshard";

export default defineJob({
  key: t.text,
  value: t.long,
  map(line, emit) {
    for (const word of line.toLowerCase().match(/\p{L}+/gu) ?? []) emit(word, 1);
  },
  combine: sum,
  reducers: 4,
});
