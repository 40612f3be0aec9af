"""Usage: spark-submit jobs.py JOB INPUT OUTPUT"""

import sys

from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as f

spark = SparkSession.builder.getOrCreate()


def create_text_writer(frame, *partition_by):
    """`concat_ws` is faster than the CSV writer."""
    fields = [name for name in frame.columns if name not in partition_by]
    return frame.select(f.concat_ws("\t", *fields), *partition_by).write.partitionBy(*partition_by)


def build_departments(source):
    schema = "id INT, name STRING, job STRING, manager INT, hired STRING, salary INT, bonus INT, dept INT"
    employees = spark.read.csv(source, schema).fillna({"manager": -1, "bonus": 0})
    return create_text_writer(employees.selectExpr("dept AS part", "dept AS key", "*"), "part")


def build_regions(source):
    payments = spark.read.csv(source, "phone STRING, region STRING, name STRING, amount INT", sep=" ")
    totals = payments.groupBy("region", "name").agg(f.sum("amount").alias("total"))
    return create_text_writer(totals.repartition("region").sortWithinPartitions("region", "name"), "region")


def build_words(source):
    tokens = spark.read.text(source).select(f.explode(f.split("value", " ")).alias("word"))
    return create_text_writer(tokens.groupBy("word").count().sortWithinPartitions("word"))


def build_sort(source):
    return spark.read.text(source).orderBy(f.substring_index("value", "\t", 1)).write


def build_sessions(source):
    visits = spark.read.csv(source, "user STRING, time LONG, page STRING")
    gap = f.col("time") - f.lag("time").over(Window.partitionBy("user").orderBy("time"))
    counts = visits.withColumn("gap", gap).groupBy("user").agg((f.count_if(f.col("gap") > 1800) + 1).alias("n"))
    return create_text_writer(counts.sortWithinPartitions("user"))


job, source, target = sys.argv[1:]
globals()[f"build_{job}"](source).text(target)
spark.stop()
