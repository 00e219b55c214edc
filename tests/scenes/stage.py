"""What the scenes share. A scene spends its time in a known way, and times that itself."""

import collections
import contextlib
import json
import sys
import time

timed = collections.Counter()


@contextlib.contextmanager
def stopwatch(name="lost"):
    began = time.perf_counter()
    try:
        yield
    finally:
        timed[name] += time.perf_counter() - began


def queued_s():
    """For which this thread has waited for a CPU, as the kernel counts it."""
    with open("/proc/thread-self/schedstat") as counts:
        return int(counts.read().split()[1]) / 1e9


def compute(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        sum(range(20000))


def play(scenes):
    """Runs the function that the first argument names, with the others."""
    scenes[sys.argv[1]](*sys.argv[2:])
    print(json.dumps(timed), flush=True)
