"""Reads and writes tables with the tool named by the first argument: one JSON request and response on each line."""

import json
import sys
import traceback
from datetime import UTC, date, datetime
from decimal import Decimal


def load_rows(path):
    """Returns the rows of a JSON Lines file, with Python's types for the dates, timestamps and decimals."""
    parsers = {"day": date.fromisoformat, "soldAt": datetime.fromisoformat, "price": lambda price: Decimal(f"{price:.2f}")}
    with open(path, encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    return [row | {name: parse(row[name]) for name, parse in parsers.items() if row[name] is not None} for row in rows]


class DuckDb:
    COLUMNS = {
        "id": "BIGINT",
        "city": "VARCHAR",
        "day": "DATE",
        "soldAt": "TIMESTAMPTZ",
        "price": "DECIMAL(9, 2)",
        "isPaid": "BOOLEAN",
        "tags": "VARCHAR[]",
        "buyer": "STRUCT(name VARCHAR, score DOUBLE)",
    }

    def __init__(self):
        import duckdb

        self.connection = duckdb.connect(config={"autoinstall_known_extensions": False})

    def read(self, path, format, is_directory):
        pattern = f"{path}/**/*.{format}" if is_directory else path
        return self.connection.sql(f"FROM '{pattern}'").to_arrow_table().to_pylist()

    def write(self, source, path, partition_columns):
        options = f", PARTITION_BY ({', '.join(partition_columns)})" if partition_columns else ""
        rows = f"FROM read_json('{source}', columns = {self.COLUMNS})"
        self.connection.sql(f"COPY ({rows}) TO '{path}' (FORMAT parquet{options})")


class Polars:
    def __init__(self):
        import polars

        self.polars = polars

    def read(self, path, format, is_directory):
        if format == "csv":
            return self.polars.read_csv(path, try_parse_dates=True).to_dicts()
        if format == "jsonl":
            return self.polars.read_ndjson(path).to_dicts()
        pattern = f"{path}/**/*.parquet" if is_directory else path
        return self.polars.read_parquet(pattern, hive_partitioning=is_directory).to_dicts()

    def write(self, source, path, partition_columns):
        self.polars.DataFrame(load_rows(source)).write_parquet(path, partition_by=partition_columns or None)


class Pandas:
    def __init__(self):
        import pandas
        import pyarrow

        self.pandas = pandas
        self.pyarrow = pyarrow

    def read(self, path, format, is_directory):
        readers = {
            "parquet": self.pandas.read_parquet,
            "csv": self.pandas.read_csv,
            "jsonl": lambda path: self.pandas.read_json(path, lines=True),
        }
        # Arrow turns NumPy's arrays into lists, and pandas's missing values into None.
        return self.pyarrow.Table.from_pandas(readers[format](path)).to_pylist()

    def write(self, source, path, partition_columns):
        self.pandas.DataFrame(load_rows(source)).to_parquet(path, partition_cols=partition_columns or None)


class Spark:
    SCHEMA = """id BIGINT, city STRING, day DATE, soldAt TIMESTAMP, price DECIMAL(9, 2), isPaid BOOLEAN,
        tags ARRAY<STRING>, buyer STRUCT<name: STRING, score: DOUBLE>"""
    SETTINGS = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }

    def __init__(self):
        from pyspark.sql import SparkSession

        self.session = SparkSession.builder.config(map=self.SETTINGS).getOrCreate()

    def read(self, path, format, is_directory):
        readers = {
            "parquet": self.session.read.parquet,
            "csv": lambda path: self.session.read.csv(path, header=True, inferSchema=True, escape='"', multiLine=True),
            "jsonl": self.session.read.json,
        }
        return [row.asDict(recursive=True) for row in readers[format](path).collect()]

    def write(self, source, path, partition_columns):
        self.session.read.json(source, self.SCHEMA).write.parquet(path, partitionBy=partition_columns or None)


def encode_value(value):
    """Tags the types that JSON lacks, so that a date which was read as text does not pass for a date."""
    match value:
        case datetime():
            return {"timestamp": value.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")}
        case date():
            return {"date": value.isoformat()}
        case Decimal():
            return {"decimal": float(value)}
    raise TypeError(f"Cannot encode a value of {type(value)}.")


def serve_requests(tool):
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            response = json.dumps({"result": getattr(tool, method)(*arguments)}, default=encode_value)
        except Exception:
            response = json.dumps({"error": traceback.format_exc()})
        print(response, flush=True)


serve_requests({"DuckDB": DuckDb, "Polars": Polars, "pandas": Pandas, "Spark": Spark}[sys.argv[1]]())
