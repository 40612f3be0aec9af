// The minimum, mean and maximum temperature of each weather station.
import { csv, defineJob, max, min, sum, t } from "mapshard";

const Degrees = t.decimal(1);

export default defineJob({
  input: csv(t.record({ station: t.text, degrees: Degrees }), { header: false }),
  key: t.text,
  // A mean is not associative, so the shuffle carries the sum and the count.
  value: t.record({ low: Degrees, high: Degrees, total: Degrees, readings: t.long }),
  map: ({ station, degrees }, emit) => emit(station, { low: degrees, high: degrees, total: degrees, readings: 1 }),
  combine: { low: min, high: max, total: sum, readings: sum },
  reduce(station, values, emit) {
    for (const { low, high, total, readings } of values) {
      emit(
        station,
        [low, total / readings, high].map((degrees) => degrees.toFixed(1)),
      );
    }
  },
});
