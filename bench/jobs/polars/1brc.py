"""Usage: 1brc.py QUERY INPUT OUTPUT"""

import sys

import polars as pl


def run_stations(source, target):
    schema = {"station": pl.String, "temperature": pl.Float64}
    measurements = pl.scan_csv(source, has_header=False, separator=";", quote_char=None, schema=schema)
    temperature = pl.col("temperature")
    stations = measurements.group_by("station").agg(min=temperature.min(), mean=temperature.mean(), max=temperature.max())
    stations.sort("station").sink_csv(target)


query, source, target = sys.argv[1:]
globals()[f"run_{query}"](source, target)
