"""A job's own account of its time."""

import collections
import contextlib
import json
import sys
import time

START = time.perf_counter()
seconds = collections.Counter()


@contextlib.contextmanager
def timing(*names):
    """Each name is "lost", "classes.NAME" or "phases.NAME"."""
    began = time.perf_counter()
    try:
        yield
    finally:
        seconds.update(dict.fromkeys(names, time.perf_counter() - began))


def spend_cpu(amount):
    end = time.thread_time() + amount
    while time.thread_time() < end:
        sum(range(20000))


def run_case(cases, serve=None):
    mode, port = sys.argv[1], int(sys.argv[2])
    if mode == "serve":
        return serve(port)
    cases[sys.argv[3]](mode == "bad", port)
    truth = {"wall": time.perf_counter() - START, "lost": seconds.pop("lost", 0.0)}
    for name, value in seconds.items():
        group, _, key = name.partition(".")
        truth.setdefault(group, {})[key] = value
    print(json.dumps(truth), flush=True)
