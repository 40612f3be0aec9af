const readCsv = (columns) => `read_csv($input, auto_detect = false, header = false, columns = { ${columns} })`;

const orders = readCsv("id: 'INT', customer: 'INT', city: 'TEXT', item: 'TEXT', cents: 'INT'");
const fortyColumns = Array.from({ length: 40 }, (_, i) => `c${i}: '${i % 4 === 0 ? "TEXT" : "INT"}'`).join();

const buildCopy = (query, options) => `COPY (${query}) TO $output (${options})`;
const copyToCsv = (query, ...options) => buildCopy(query, ["FORMAT csv, HEADER false", ...options].join());
const copyToTsv = (query) => copyToCsv(query, "DELIMITER '\t'");
const buildGroupBy = (columns, source = orders) =>
  copyToTsv(`SELECT ${columns} FROM ${source} GROUP BY ALL ORDER BY ALL`);
const byCustomer = `FROM ${orders} ORDER BY customer`;

export const queries = {
  "split-words": buildGroupBy(
    "word, count(*)",
    `(SELECT unnest(split(line, ' ')) AS word FROM ${readCsv("line: 'TEXT'")})`,
  ),
  "by-city": buildGroupBy("city, sum(cents)"),
  "descending-keys": copyToTsv(`SELECT cents, item, id FROM ${orders} ORDER BY cents DESC, item DESC`),

  "own-combine": buildGroupBy("customer, count(*), max(cents)"),
  reduce: buildGroupBy("customer, sum(cents)"),
  "record-values": copyToTsv(`SELECT customer, city, item, count(*) OVER (PARTITION BY customer) FROM ${orders}`),

  "40-columns": copyToCsv(`FROM ${readCsv(fortyColumns)}`),
  timestamps: copyToCsv(
    `FROM ${readCsv("day: 'DATE', instant: 'TIMESTAMP', n: 'INT'")}`,
    "TIMESTAMPFORMAT '%Y-%m-%dT%H:%M:%SZ'",
  ),
  numbers: copyToCsv(`FROM ${readCsv("a: 'BIGINT', b: 'INT', c: 'DOUBLE', d: 'FLOAT'")}`),

  "to-jsonl": buildCopy(`FROM ${orders}`, "FORMAT json"),
  "to-parquet": buildCopy(`FROM ${orders}`, "FORMAT parquet, PER_THREAD_OUTPUT"),
  "to-gzip": copyToCsv(`FROM ${orders}`, "COMPRESSION gzip, PER_THREAD_OUTPUT, FILE_EXTENSION 'gz'"),
  "to-zstd": copyToCsv(`FROM ${orders}`, "COMPRESSION zstd, PER_THREAD_OUTPUT, FILE_EXTENSION 'zst'"),

  "by-column": copyToCsv(byCustomer, "PARTITION_BY city, WRITE_PARTITION_COLUMNS"),
  balanced: copyToCsv(byCustomer),
};
