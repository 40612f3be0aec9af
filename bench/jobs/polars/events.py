"""Usage: events.py QUERY INPUT OUTPUT"""

import sys

import polars as pl

TEXT = pl.String


def get_field(column, name):
    return pl.col(column).struct.field(name)


def run_pushes(source, target):
    schema = {"type": TEXT, "repo": pl.Struct({"name": TEXT}), "payload": pl.Struct({"size": pl.Int32})}
    pushes = pl.scan_ndjson(source, schema=schema).filter(pl.col("type") == "PushEvent")
    columns = pushes.select(repository=get_field("repo", "name"), size=get_field("payload", "size"))
    repositories = columns.group_by("repository").agg(pushes=pl.len(), commits=pl.col("size").sum())
    repositories.sort("commits", "repository", descending=[True, False]).head(100).sink_csv(target)


def run_actors(source, target):
    account = pl.Struct({"login": TEXT})
    events = pl.scan_ndjson(source, schema={"type": TEXT, "actor": account, "org": account})
    columns = events.select("type", actor=get_field("actor", "login"), org=get_field("org", "login"))
    actors, organizations = pl.col("actor").n_unique(), pl.col("org").drop_nulls().n_unique()
    columns.group_by("type").agg(events=pl.len(), actors=actors, organizations=organizations).sink_csv(target)


def run_authors(source, target):
    commit = pl.Struct({"author": pl.Struct({"email": TEXT}), "message": TEXT, "distinct": pl.Boolean})
    events = pl.scan_ndjson(source, schema={"payload": pl.Struct({"commits": pl.List(commit)})})
    commits = events.select(get_field("payload", "commits")).explode("commits").unnest("commits").filter("distinct")
    columns = commits.select(get_field("author", "email"), multiline=pl.col("message").str.contains("\n", literal=True))
    columns.group_by("email").agg(commits=pl.len(), multiline=pl.col("multiline").sum()).sink_csv(target)


query, source, target = sys.argv[1:]
globals()[f"run_{query}"](source, target)
