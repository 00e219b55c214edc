"""Eight pool workers spin for four seconds on the one CPU that the main thread may use.
The fixed twin sizes its pool by the allowed CPUs, which leaves no extra worker."""

import json
import multiprocessing
import os
import sys
import time

WHERE = "step"


def step(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(i * i for i in range(5000))


def spin(until):
    while time.monotonic() < until:
        pass


def run(bad):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    began, used = time.perf_counter(), time.thread_time()
    size = 8 if bad else len(os.sched_getaffinity(0)) - 1
    until = time.monotonic() + 4
    pool = [multiprocessing.Process(target=spin, args=(until,)) for _ in range(size)]
    for worker in pool:
        worker.start()
    for _ in range(64):
        step(0.05)
    for worker in pool:
        worker.join()
    return time.perf_counter() - began - (time.thread_time() - used)


if __name__ == "__main__":
    start = time.perf_counter()
    lost = run(sys.argv[1] == "bad")
    print(json.dumps({"wall": time.perf_counter() - start, "lost": lost}))
