import { csv, defineJob, t } from "mapshard";

const Visit = t.record({ user: t.text, time: t.long, page: t.text });
const SESSION_TIMEOUT_SECONDS = 1800;

export default defineJob({
  input: csv(Visit, { header: false }),
  key: t.text,
  value: t.record({ time: t.long }),
  map: ({ user, time }, emit) => emit(user, { time }),
  sortBy: ["time"],
  reducers: 8,
  reduce(user, visits, emit) {
    let sessions = 0;
    let previous = -Infinity;
    for (const { time } of visits) {
      if (time - previous > SESSION_TIMEOUT_SECONDS) sessions++;
      previous = time;
    }
    emit(user, sessions);
  },
});
