import { byList, csv, defineJob, first, sum, t } from "mapshard";

const Payment = t.record({ phone: t.text, region: t.text, name: t.text, amount: t.int });

export default defineJob({
  input: csv(Payment, { header: false, delimiter: " " }),
  key: t.text,
  value: t.record({ region: t.text, amount: t.long }),
  map: ({ name, region, amount }, emit) => emit(name, { region, amount }),
  combine: { region: first, amount: sum },
  partition: byList(["sh", "bj"], (_name, { region }) => region),
  reduce(name, totals, emit) {
    for (const { amount } of totals) emit(name, amount);
  },
});
