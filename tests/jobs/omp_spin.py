"""scikit-learn runs two OpenMP threads in a process that was bound to one CPU after libgomp had
counted two. At each barrier one thread spins on the CPU that the other needs. The fixed twin uses
one thread. It needs two CPUs at the start."""
# ruff: noqa: E402 - its clock starts before the slow imports

import json
import os
import sys
import time

START = time.perf_counter()
os.environ["OMP_NUM_THREADS"] = "2"

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

WHERE = "fit_models"


def fit_models(rows, threads, seconds):
    """Returns how many were fitted."""
    fits, end = 0, time.perf_counter() + seconds
    with threadpool_limits(threads, "openmp"):
        while time.perf_counter() < end:
            HistGradientBoostingRegressor(max_iter=3, max_leaf_nodes=8).fit(
                rows, rows[:, 0] * rows[:, 1]
            )
            fits += 1
    return fits


def run(bad):
    rows = np.random.default_rng(0).integers(50, size=(10_000, 10)).astype(float)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    used = time.thread_time()
    fits = fit_models(rows, 1, 1)
    fit_seconds = (time.thread_time() - used) / fits
    began = time.perf_counter()
    fits = fit_models(rows, 2 if bad else 1, 4)
    return max(0.0, time.perf_counter() - began - fits * fit_seconds)


if __name__ == "__main__":
    lost = run(sys.argv[1] == "bad")
    print(json.dumps({"wall": time.perf_counter() - START, "lost": lost}))
