"""Usage: functions.py QUERY INPUT OUTPUT"""

import hashlib
import re
import sys

import polars as pl
import woothee

CART_TIMEOUT = 500_000
PUNCTUATION = re.compile("[^a-z0-9]+")


def get_client(agent):
    parsed = woothee.parse(agent)
    return f"{parsed['name']} on {parsed['os']}"


def get_fingerprint(text):
    return hashlib.sha1(PUNCTUATION.sub("", text.lower()).encode()).hexdigest()


def count_conversions(times, actions):
    state, cart_time, conversion_count = "idle", 0, 0
    for time, action in zip(times, actions):
        if state == "cart" and time - cart_time > CART_TIMEOUT:
            state = "idle"
        if state == "idle" and action == "view":
            state = "viewed"
        elif state == "viewed" and action == "cart":
            state, cart_time = "cart", time
        elif state == "cart" and action == "remove":
            state = "viewed"
        elif state == "cart" and action == "purchase":
            state, conversion_count = "idle", conversion_count + 1
    return conversion_count


def apply(function, dtype, *columns):
    """Calls `function` for each row. Converting a batch to lists is faster than `map_elements`."""
    call = lambda batch: pl.Series(list(map(function, *(series.to_list() for series in batch))), dtype=dtype)
    return pl.map_batches(columns, call, return_dtype=dtype, is_elementwise=True)


def run_agents(source):
    requests = pl.scan_csv(source, schema={"path": pl.String, "bytes": pl.Int64, "agent": pl.String})
    return requests.group_by(client=apply(get_client, pl.String, "agent")).agg(requests=pl.len(), bytes=pl.sum("bytes"))


def run_deduplicate(source):
    documents = pl.scan_csv(source, schema={"id": pl.Int32, "text": pl.String})
    return documents.group_by(fingerprint=apply(get_fingerprint, pl.String, "text")).agg(pl.min("id"), copies=pl.len())


def run_funnel(source):
    clicks = pl.scan_csv(source, schema={"user": pl.String, "time": pl.Int32, "action": pl.String})
    groups = clicks.sort("time").group_by("user").agg("time", "action")
    return groups.select("user", conversions=apply(count_conversions, pl.Int32, "time", "action"))


query, source, target = sys.argv[1:]
globals()[f"run_{query}"](source).sink_csv(target)
