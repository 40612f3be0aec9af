"""Usage: groupby.py QUERY INPUT OUTPUT"""

import sys

import polars as pl

KEYS = {"id1": pl.String, "id2": pl.String, "id3": pl.String, "id4": pl.Int32, "id5": pl.Int32, "id6": pl.Int32}
SCHEMA = KEYS | {"v1": pl.Int32, "v2": pl.Int32, "v3": pl.Float64}


def run_q1(table):
    return table.group_by("id1").agg(pl.sum("v1"))


def run_q2(table):
    return table.group_by("id1", "id2").agg(pl.sum("v1"))


def run_q3(table):
    return table.group_by("id3").agg(pl.sum("v1"), pl.mean("v3"))


def run_q4(table):
    return table.group_by("id4").agg(pl.mean("v1", "v2", "v3"))


def run_q5(table):
    return table.group_by("id6").agg(pl.sum("v1", "v2", "v3"))


def run_q6(table):
    return table.group_by("id4", "id5").agg(median=pl.median("v3"), stddev=pl.std("v3"))


def run_q7(table):
    return table.group_by("id3").agg(range=pl.max("v1") - pl.min("v2"))


def run_q8(table):
    return table.group_by("id6").agg(pl.col("v3").top_k(2)).explode("v3", empty_as_null=False)


def run_q9(table):
    return table.group_by("id2", "id4").agg(r2=pl.corr("v1", "v2") ** 2)


def run_q10(table):
    return table.group_by(*KEYS).agg(pl.sum("v3"), count=pl.len())


query, source, target = sys.argv[1:]
table = pl.scan_csv(source, schema=SCHEMA, quote_char=None)
globals()[f"run_{query}"](table).sink_csv(target, maintain_order=False)
