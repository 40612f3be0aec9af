// The closures of this file are captured under Vitest. A callback's copy must give the same result as the original.
import { EventEmitter } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import path, { basename } from "node:path";
import { agg, byHash, createPerWorker, createPerWorkerAsync, Dataset, t, words } from "mapshard";
import * as valibot from "valibot";
import { describe, expect, onTestFinished, test, vi } from "vitest";

/** Returns the result of `callback` for each of `rows`, and the warnings of the run. */
async function runCallback(callback, options = {}, rows = [2]) {
  const warnings = [];
  const results = await Dataset.from(rows)
    .map(callback)
    .toArray({ ...options, onLog: (text) => warnings.push(text) });
  return { results, warning: warnings.join("") };
}

/** Each returns a callback whose result is plain data. */
const COPYABLE_CASES = {
  primitives() {
    const [text, big, zero, notNumber, absent] = ["é😀", 10n ** 30n, -0, Number.NaN, undefined];
    return (x) => [text, String(big), Object.is(zero, -0), Number.isNaN(notNumber), absent === undefined, x];
  },
  "collections with shared and cyclic members"() {
    const key = { id: 1 };
    const map = new Map([[key, new Set([key, new Date(5)])]]);
    const list = [map];
    list.push({ list });
    return () => [[...map.get(key)][1].getTime(), map.get(key).has(key), list[1].list === list, map instanceof Map];
  },
  "unusual arrays and objects"() {
    const sparse = Object.assign([], { 3: "x" });
    const long = Object.assign(Array(100).fill(1), { unit: "m" });
    const dictionary = Object.assign(Object.create(null), { constructor: 1 });
    const parsed = JSON.parse('{"__proto__": 4, "a b": 5}');
    const all = [sparse, long, dictionary, parsed, /(?<a>b)/.exec("ab"), Object(3), Object("text")];
    return () => all.map((each) => JSON.stringify([Object.entries(each), Object.getPrototypeOf(each) === null, each]));
  },
  "binary data"() {
    const floats = new Float64Array([1.5, 2.5, 3.5]);
    const [bytes, view, buffer] = [new Uint8Array(floats.buffer, 8), new DataView(floats.buffer), Buffer.from("abc")];
    return (x) => [floats[x], bytes.length, bytes.buffer === view.buffer, view.getUint8(7), buffer.toString("hex")];
  },
  "instances of built-in classes"() {
    const [url, day] = [new URL("http://host/a?b=1"), Temporal.PlainDate.from("2024-02-28")];
    const [collator, money] = [new Intl.Collator("de"), new Intl.NumberFormat("de", { minimumFractionDigits: 2 })];
    const [decoder, error] = [new TextDecoder("latin1"), Object.assign(new RangeError("far"), { code: 7 })];
    return (x) => [
      ...[url.searchParams.get("b"), day.add({ days: x }).toString(), collator.compare("ä", "z"), money.format(x)],
      ...[decoder.decode(Uint8Array.of(0xe9)), String(error), error.code, error instanceof RangeError],
    ];
  },
  "regular expressions"() {
    const pattern = /\d/g;
    return (x) => ["a1b2".replace(pattern, x), "34".match(pattern).length];
  },
  symbols() {
    const unique = Symbol("unique");
    const object = {
      [unique]: 1,
      [Symbol.for("shared")]: 2,
      *[Symbol.iterator]() {
        yield 3;
      },
    };
    return () => [object[unique], object[Symbol.for("shared")], ...object, unique.description];
  },
  "recursive, bound and higher-order functions"() {
    const isEven = (n) => n === 0 || isOdd(n - 1);
    const isOdd = (n) => n !== 0 && isEven(n - 1);
    function getFactorial(n) {
      return n < 2 ? 1 : n * getFactorial(n - 1);
    }
    const adders = [1, 2].map((step) => (n) => n + step);
    const bound = function (a, b) {
      return this.base + a + b;
    }.bind({ base: 100 }, 10);
    const { max } = Math;
    return (x) => [isEven(x), getFactorial(5), adders.map((add) => add(x)), bound(x), max(x, 3), isOdd.name];
  },
  "a function that is also a module's exports"() {
    const double = Object.assign((x) => x * 2, { __esModule: true });
    return (x) => double.call(undefined, x);
  },
  "closures of one literal whose variables differ in type"() {
    const createPair = (first, second) => () => [typeof first, typeof second];
    const pairs = [createPair(1, String), createPair(String, 1)];
    return () => pairs.map((getTypes) => getTypes());
  },
  "shadowed names"() {
    const [a, b, crypto] = [1, 2, "local"];
    const swap = (b) => ({ a, b });
    return (x) => {
      let total = b;
      for (const a of [x]) total += a;
      return [total, swap(5), crypto];
    };
  },
  "classes, with inheritance, accessors and static state"() {
    const key = Symbol();
    class Shape {
      static #unit = "m";
      static count = 1;
      static getUnit() {
        return Shape.#unit;
      }
      constructor(size) {
        this.size = size;
      }
      get area() {
        return this.size ** 2;
      }
      [key]() {
        return "computed";
      }
    }
    class Cube extends Shape {
      get area() {
        return 6 * super.area;
      }
    }
    Shape.count = 5;
    Cube.prototype.describe = function () {
      return `${this.area} ${Shape.getUnit()}`;
    };
    const cube = new Cube(3);
    return (x) => [cube.describe(), cube instanceof Shape, new Cube(x).area, cube[key](), Cube.count, Cube.name];
  },
  "a class with private members that the callback instantiates"() {
    class Stack {
      #items = [];
      add(item) {
        this.#items.push(item);
        return this;
      }
      *[Symbol.iterator]() {
        yield* this.#items;
      }
    }
    return (x) => [...new Stack().add(x).add(1)];
  },
  "constructor functions and subclasses of built-in classes"() {
    function Point(x) {
      this.x = x;
    }
    Point.prototype = {
      x: 0,
      double() {
        return this.x * 2;
      },
    };
    class Table extends Map {
      getDouble(key) {
        return this.get(key) * 2;
      }
    }
    class Source extends EventEmitter {}
    const table = new Table([["a", 4]]);
    return (x) => [new Point(x).double(), table.getDouble("a"), new Source().listenerCount("x")];
  },
  "a WeakMap of captured keys"() {
    const key = {};
    const names = new WeakMap([
      [key, "captured"],
      [createServer, new EventEmitter()],
    ]);
    return () => names.get(key);
  },
  "a getter, which runs at each read"() {
    const source = {
      get fresh() {
        return {};
      },
    };
    return () => new Set([source.fresh, source.fresh]).size;
  },
  "one member of an object that cannot be copied"() {
    const app = { server: createServer(), limits: { max: 7 } };
    return (x) => app.limits.max + x;
  },
  "imports of Node, mapshard and packages"() {
    const schema = valibot.object({
      id: valibot.pipe(
        valibot.number(),
        valibot.check((id) => id > 1),
      ),
    });
    const type = t.record({ a: t.int.optional() });
    return (x) => [basename("/a/b"), path.join("a", "b"), words().name, type.name, valibot.is(schema, { id: x })];
  },
  "the environment and import.meta"() {
    return () => [process.env.VITEST, process.argv.length, process.cwd(), import.meta.url];
  },
};

describe("copies", () => {
  test.each(Object.keys(COPYABLE_CASES))("%s", async (name) => {
    const callback = COPYABLE_CASES[name]();
    expect(await runCallback(callback)).toEqual({ results: [callback(2)], warning: "" });
  });

  test("workers restore the same values", async () => {
    const callbacks = Object.values(COPYABLE_CASES).map((createCallback) => createCallback());
    const callAll = (x) => callbacks.map((callback) => callback(x));
    expect(await runCallback(callAll, { workers: 2 })).toEqual({ results: [callAll(2)], warning: "" });
  });

  test("a program's own globals are copied", async () => {
    onTestFinished(() => delete globalThis.captureTestRate);
    globalThis.captureTestRate = 3;
    const { results } = await runCallback((x) => x * captureTestRate * globalThis.captureTestRate, { workers: 2 });
    expect(results).toEqual([18]);
  });

  test("each action sees the values at the time of its call", async () => {
    let factor = 1;
    const offsets = [0];
    const dataset = Dataset.from([2]).map((x) => x * factor + offsets.length);
    const first = dataset.toArray();
    factor = 10;
    offsets.push(0);
    const second = dataset.toArray();
    factor = 100;
    expect([await first, await second]).toEqual([[3], [22]]);
  });

  test("a capture adds no global, and leaves the originals writable", async () => {
    const [names, data] = [Reflect.ownKeys(globalThis), { list: [1] }];
    await runCallback(() => JSON.stringify(data));
    expect(Reflect.ownKeys(globalThis)).toEqual(names);
    expect(Object.isFrozen(data) || Object.isFrozen(data.list)).toBe(false);
  });
});

describe("writes", () => {
  let total = 0;
  const [results, seen, counts, stats] = [[], new Set(), new Int32Array(3), { sum: 0 }];
  const addToTotal = (x) => (total += x);
  const append = (list, item) => list.push(item);
  const insert = (set, item) => set.add(item).size;
  const server = createServer();

  test.each([
    ['assigns to the captured variable "total"', (x) => (total += x)],
    ['assigns to the captured variable "total"', (x) => ({ total } = { total: x })],
    ['assigns to the captured variable "total"', (x) => addToTotal(x)],
    ['assigns to the captured variable "total"', () => server.address() ?? total++],
    ['modifies the captured variable "results"', (x) => results.push(x)],
    ['modifies the captured variable "seen"', (x) => seen.add(x).size],
    ['modifies the captured variable "counts"', (x) => counts[x]++],
    ['modifies the captured variable "stats"', (x) => (stats.sum += x)],
    ["Cannot add property 0", (x) => append(results, x)],
    ["modifies a captured Set, by calling add()", (x) => insert(seen, x)],
  ])("%s: %s", async (reason, callback) => {
    const error = await runCallback(callback).catch((error) => error);
    expect(error.message).toContain(reason);
    expect(error.details.remedy).toContain("createPerWorker");
    expect([total, results, seen.size, counts[2], stats.sum]).toEqual([0, [], 0, 0, 0]);
  });

  test("the functions of aggregators and partitioners are checked too", async () => {
    const rows = Dataset.from([{ x: 1 }]);
    await expect(rows.aggregate({ sum: agg.sum(() => total++) }).toArray()).rejects.toThrow('variable "total"');
    await expect(
      rows
        .partitionBy(
          "x",
          byHash(() => total++),
          2,
        )
        .toArray(),
    ).rejects.toThrow('variable "total"');
  });

  test("an assignment that never runs is no error", async () => {
    let rate = 2;
    class Tax {
      static setRate(value) {
        rate = value;
      }
      apply(x) {
        return x * rate;
      }
    }
    Tax.setRate(3);
    expect(await runCallback((x) => new Tax().apply(x))).toEqual({ results: [6], warning: "" });
  });
});

describe("fallback to the calling thread", () => {
  class Rate {
    #value = 3;
    apply(x) {
      return x * this.#value;
    }
    createCallback() {
      return (x) => this.apply(x);
    }
  }
  class Counter {
    count = 0;
    increment() {
      return ++this.count;
    }
  }
  const [server, rate, counter, promise] = [createServer(), new Rate(), new Counter(), Promise.resolve()];
  const [proxy, digit, cache, scratch] = [new Proxy({}, { get: () => 5 }), /\d/g, new Map(), new Uint8Array(3)];
  const getSquare = (x) => cache.getOrInsert(x, x * x);
  let table;
  const getTable = () => (table ??= [7]);
  const increment = (array, index) => ++array[index];

  test.each([
    ["server", "an instance of Server", () => server.listening, false],
    ["rate", "private members", (x) => rate.apply(x), 6],
    ["this", "const { apply } = this", rate.createCallback(), 6],
    ["promise", "Await it", () => promise instanceof Promise, true],
    ["proxy", "Proxy", () => proxy.any, 5],
    ["counter", "modifies it", () => counter.increment(), 1],
    ["digit", "modifies it", () => digit.test("1"), true],
    ["cache", "modifies it", (x) => getSquare(x), 4],
    ["table", "initializes it", () => getTable()[0], 7],
    ["scratch", "typed array", (x) => increment(scratch, x), 1],
  ])("%s", async (variable, reason, callback, expected) => {
    const { results, warning } = await runCallback(callback);
    expect(results).toEqual([expected]);
    expect(warning).toContain(`"${variable}"`);
    expect(warning).toContain(reason);
  });

  test("a variable in its temporal dead zone", async () => {
    const { warning } = await runCallback((x) => x ?? later);
    const later = 1;
    expect(warning).toContain('"later" cannot be sent to workers: it is not initialized yet');
  });

  test("a replaced built-in function", async () => {
    onTestFinished(() => vi.restoreAllMocks());
    vi.spyOn(Math, "cbrt").mockReturnValue(42);
    const { results, warning } = await runCallback((x) => Math.cbrt(x), { workers: 2 });
    expect(results).toEqual([42]);
    expect(warning).toContain('"Math.cbrt"');
  });
});

describe("createPerWorker", () => {
  test("each worker has one instance, for all stages", async () => {
    const getState = createPerWorker(() => ({ id: crypto.randomUUID(), server: createServer() }));
    const rows = await Dataset.from(Array.from({ length: 2000 }, (_, index) => ({ index })))
      .map(({ index }) => ({ index, first: getState().id }))
      .sortBy("-index")
      .map((row) => ({ ...row, second: getState().id }))
      .toArray({ workers: 2, splitSize: 1024 });
    const ids = new Set(rows.flatMap(({ first, second }) => [first, second]));
    expect([1, 2]).toContain(ids.size);
    expect(ids).not.toContain(getState().id);
  });

  test("its value is writable, and new in each action", async () => {
    const getSeen = createPerWorker(() => new Set());
    const callback = (x) => getSeen().add(x).size;
    expect(await runCallback(callback, {}, [1, 2])).toEqual({ results: [1, 2], warning: "" });
    expect(await runCallback(callback, {}, [3])).toEqual({ results: [1], warning: "" });
  });

  test.each([{}, { workers: 2 }])(
    "an asynchronous value is ready for synchronous callbacks, with %j",
    async (options) => {
      const getBase = await createPerWorkerAsync(async () => ({ value: 10, server: createServer() }));
      const getDerived = await createPerWorkerAsync(async () => getBase().value + 1);
      expect(await runCallback((x) => x * getDerived(), options)).toEqual({ results: [22], warning: "" });
    },
  );

  test("it needs a function", () => {
    expect(() => createPerWorker(new Set())).toThrow("createPerWorker needs a function");
  });
});

describe("stack traces", () => {
  const server = createServer();
  const getLine = (comment) => {
    const lines = readFileSync(import.meta.filename, "utf8").split("\n");
    return lines.findIndex((line) => line.endsWith(`// ${comment}`)) + 1;
  };
  function rejectRow(x) {
    throw new Error(`bad row ${x}`); // rejectRow
  }

  test.each([
    ["inline", (x) => rejectRow(x), {}],
    ["on workers", (x) => rejectRow(x), { workers: 2 }],
    ["after a fallback", (x) => rejectRow(x, server), {}],
  ])("%s", async (_name, callback, options) => {
    const { details } = await runCallback(callback, options).catch((error) => error);
    const frames = details.trace.split("\n");
    expect(frames).toHaveLength(2);
    expect(frames[0]).toBe(`    at rejectRow (test/dataset/capture-values.test.js:${getLine("rejectRow")}:11)`);
  });
});
