"""Training beside MLlib's Gaussian `NaiveBayes`, on the same files and cores, with a warm JVM."""

import importlib.util
import os
import tempfile

import numpy as np
from harness import Result, best_times, compare, main
from shards_common import FEATURES, write_parquet

import stream_nb as nb

FILES = 8
PEER = "MLlib"


def measure(quick: bool) -> list[Result]:
    if importlib.util.find_spec("pyspark") is None:
        return [Result("beside Spark MLlib", "not run: the spark extra is not installed")]
    from pyspark.ml.classification import NaiveBayes
    from pyspark.ml.feature import VectorAssembler

    import stream_nb.spark
    from stream_nb.shards.backends.spark import local_session

    rows, cores = 200_000 if quick else 10_000_000, len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder, local_session(cores) as session:
        for file in range(FILES):
            write_parquet(f"{folder}/{file}.parquet", rows // FILES, seed=file)

        def mllib():
            assembler = VectorAssembler(inputCols=FEATURES, outputCol="features")
            frame = assembler.transform(session.read.parquet(folder))
            return NaiveBayes(modelType="gaussian").fit(frame)

        ours = {
            "locally": lambda: nb.train(folder, label="label"),
            'with engine="spark"': lambda: nb.train(folder, label="label", engine="spark"),
            "from a Spark DataFrame": (
                lambda: stream_nb.spark.train(session.read.parquet(folder), label="label")
            ),
        }
        trainers = ours.values()
        their_means = mllib().theta.toArray()  # This warms the JVM, as the calls below do.
        for train in trainers:
            model = train()
            means = [[row["mean"] for row in model.table(name)] for name in FEATURES]
            np.testing.assert_allclose(np.transpose(means), their_means, atol=1e-9)
        theirs, *times = best_times(mllib, *trainers, rounds=1 if quick else 5)
    title = f"{rows:,} x 10 floats in {FILES} Parquet files"
    return [
        compare(how, seconds, PEER, theirs, table=title)
        for how, seconds in zip(ours, times, strict=True)
    ]


if __name__ == "__main__":
    main(measure)
