import { defineJob, type Infer, type InputFormat, sum, t } from "mapshard";

export const Sale = t.record({ name: t.text, amount: t.int });

export const sumByName = (input: InputFormat<Infer<typeof Sale>>) =>
  defineJob({ input, key: t.text, value: t.long, map: ({ name, amount }, emit) => emit(name, amount), combine: sum });
