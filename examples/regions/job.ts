// Total spending per person, partitioned into Shanghai, Beijing and all other regions.
// The partitioner reads the value, so someone who shopped in two regions has a total in each.
import { byList, csv, defineJob, last, sum, t } from "mapshard";

const Purchase = t.record({ phone: t.text, address: t.text, name: t.text, consum: t.int });

export default defineJob({
  input: csv(Purchase, { delimiter: " " }),
  key: t.text,
  value: t.record({ phone: t.text, address: t.text, consum: t.long }),
  map: (purchase, emit) => emit(purchase.name, purchase),
  combine: { phone: last, address: last, consum: sum },
  partition: byList(["sh", "bj"], (_name, { address }) => address),
  reduce(name, totals, emit) {
    for (const { phone, address, consum } of totals) {
      emit(name, `FlowBean [phone=${phone}, addr=${address}, name=${name}, consum=${consum}]`);
    }
  },
});
