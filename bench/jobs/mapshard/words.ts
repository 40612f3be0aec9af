import { defineJob, sum, t, words } from "mapshard";

export default defineJob({
  input: words(),
  key: t.text,
  value: t.int,
  map: (word, emit) => emit(word, 1),
  combine: sum,
  reducers: 8,
});
