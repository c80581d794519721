"""Spark, and Hadoop's own client inside it, on the directory that the first argument names. It
prints what they have seen, as JSON."""

import json
import sys

from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession, functions


def thrown(action):
    try:
        action()
    except Py4JJavaError as error:
        return error.java_exception.getClass().getSimpleName()
    return None


def run_job(spark, top):
    rows = spark.range(20_000, numPartitions=3).withColumn("part", functions.col("id") % 2)
    rows.limit(5).write.parquet(f"{top}/raw")
    rows.write.mode("overwrite").partitionBy("part").parquet(f"{top}/raw")
    spark.read.parquet(f"{top}/raw").filter("id % 3 = 0").write.parquet(f"{top}/clean")
    return spark.read.parquet(f"{top}/clean").agg(functions.sum("id")).first()[0]


def use_client(spark, top):
    hadoop = spark._jvm.org.apache.hadoop

    def path(name):
        return hadoop.fs.Path(f"{top}/client/{name}")

    files = path("a").getFileSystem(spark._jsc.hadoopConfiguration())

    def write(stream, data):
        stream.write(data)
        stream.close()

    for name in "abc":
        write(files.create(path(name)), name.encode() * 3)
    write(files.append(path("a")), b"+")
    sources = spark.sparkContext._gateway.new_array(hadoop.fs.Path, 1)
    sources[0] = path("b")
    files.concat(path("a"), sources)
    files.truncate(path("a"), 6)
    files.setXAttr(path("a"), "user.k", b"\0v")
    stream = files.open(path("a"))
    stream.seek(2)
    listed, entries = [], files.listStatusIterator(path("."))
    while entries.hasNext():
        listed.append(entries.next().getPath().getName())
    return {
        "read": stream.readAllBytes().decode(),
        "listed": listed,
        "xattr": files.getXAttr(path("a"), "user.k").decode(),
        "blocks": [one.getLength() for one in files.getFileBlockLocations(path("a"), 0, 9)],
        "length": files.getContentSummary(path(".")).getLength(),
        "checksum": files.getFileChecksum(path("a")).getAlgorithmName(),
        "defaults": files.getServerDefaults().getBlockSize(),
        "has_room": files.getStatus(path("a")).getRemaining() > 0,
        "thrown": [
            thrown(lambda: files.open(path("absent"))),
            thrown(lambda: files.create(path("a"), False).close()),
            thrown(lambda: files.mkdirs(path("a/x"))),
            thrown(lambda: files.delete(path("."), False)),
            thrown(lambda: files.mkdirs(hadoop.fs.Path(f"{top}-not-granted"))),
        ],
    }


if __name__ == "__main__":
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    print(json.dumps(use_client(session, sys.argv[1]) | {"sum": run_job(session, sys.argv[1])}))
    session.stop()
