import { byRange, defineJob, t, text } from "mapshard";

export default defineJob({
  input: text(),
  key: t.text,
  value: t.text,
  map: ({ key, value }, emit) => emit(key, value),
  partition: byRange(),
  reducers: 8,
});
