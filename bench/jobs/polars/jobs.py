"""Usage: jobs.py JOB INPUT OUTPUT"""

import sys

import polars as pl

TEXT, INT, LONG = pl.String, pl.Int32, pl.Int64


def scan_csv(path, separator, **schema):
    return pl.scan_csv(path, has_header=False, separator=separator, quote_char=None, schema=schema)


def write_tsv(frame, target, **options):
    frame.sink_csv(target, include_header=False, separator="\t", quote_style="never", **options)


def run_departments(source, target):
    employees = scan_csv(source, ",", id=INT, name=TEXT, job=TEXT, manager=INT, hired=TEXT, salary=INT, bonus=INT, dept=INT)
    filled = employees.with_columns(pl.col("manager").fill_null(-1), pl.col("bonus").fill_null(0))
    keyed = filled.select(pl.col("dept").alias("key"), pl.all())
    write_tsv(keyed, pl.PartitionBy(target, key="key", include_key=True), mkdir=True, maintain_order=False)


def run_regions(source, target):
    payments = scan_csv(source, " ", phone=TEXT, region=TEXT, name=TEXT, amount=LONG)
    write_tsv(payments.group_by("name").agg(pl.col("amount").sum()).sort("name"), target)


def run_words(source, target):
    tokens = pl.scan_lines(source).select(word=pl.first().str.split(" ").explode(empty_as_null=False))
    write_tsv(tokens.group_by("word").len().sort("word"), target)


def run_sort(source, target):
    write_tsv(scan_csv(source, "\t", key=TEXT, value=TEXT).sort("key"), target)


def run_sessions(source, target):
    visits = scan_csv(source, ",", user=TEXT, time=LONG, page=TEXT)
    timeouts = pl.col("time").sort().diff() > 1800
    write_tsv(visits.group_by("user").agg(timeouts.sum() + 1).sort("user"), target)


job, source, target = sys.argv[1:]
globals()[f"run_{job}"](source, target)
