// Groups each visitor's requests into sessions. The input is in Common or Combined Log Format.
import { defineJob, t, text } from "mapshard";

const REQUEST = /^(\S+) \S+ \S+ \[(\d+)\/(\w+)\/(\d+):(\S+) (\S+)\] "[A-Z]+ ([^ "]+)/;

export default defineJob({
  params: { idleMinutes: t.int.default(30) },
  key: t.text,
  value: t.record({ at: t.timestamp, path: t.text }),
  outputs: { unparsed: text() },
  map(line, emit, ctx) {
    const [, visitor, day, month, year, time, zone, path] = REQUEST.exec(line) ?? [];
    if (visitor && path) emit(visitor, { at: Date.parse(`${day} ${month} ${year} ${time} ${zone}`), path });
    else ctx.write.unparsed(null, line);
  },
  // Servers log a request when it ends, so the log is not sorted by start time.
  sortBy: ["at"],
  reduce(visitor, requests, emit, { params }) {
    let session: { start: number; end: number; pages: number; entry: string } | undefined;
    const emitSession = () => {
      if (!session) return;
      const { start, end, pages, entry } = session;
      emit(visitor, [new Date(start).toISOString(), (end - start) / 1000, pages, entry]);
    };
    for (const { at, path } of requests) {
      if (!session || at - session.end > params.idleMinutes * 60_000) {
        emitSession();
        session = { start: at, end: at, pages: 0, entry: path };
      }
      session.end = at;
      session.pages++;
    }
    emitSession();
  },
});
