// The frequency of each word. The default partitioner matches Hadoop's HashPartitioner.
import { defineJob, sum, t, words } from "mapshard";

export default defineJob({
  input: words(),
  key: t.text,
  value: t.long,
  map: (word, emit) => emit(word, 1),
  combine: sum,
  reducers: 7,
});
