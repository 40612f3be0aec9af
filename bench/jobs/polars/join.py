"""db-benchmark's joins. Usage: join.py QUERY INPUT_DIRECTORY OUTPUT"""

import sys

import polars as pl

query, directory, output = sys.argv[1:]


def scan_table(name, id_count, value):
    integers = {f"id{index + 1}": pl.Int32 for index in range(id_count)}
    strings = {f"id{index + 4}": pl.String for index in range(id_count)}
    return pl.scan_csv(f"{directory}/{name}.csv", schema=integers | strings | {value: pl.Float64})


def join_table(name, id_count, key, how="inner"):
    right = scan_table(name, id_count, "v2").rename(lambda column: column if column in (key, "v2") else f"{name}_{column}")
    scan_table("x", 3, "v1").join(right, on=key, how=how).sink_csv(output, maintain_order=False)


def run_q1():
    join_table("small", 1, "id1")


def run_q2():
    join_table("medium", 2, "id2")


def run_q3():
    join_table("medium", 2, "id2", "left")


def run_q4():
    join_table("medium", 2, "id5")


def run_q5():
    join_table("big", 3, "id3")


globals()[f"run_{query}"]()
