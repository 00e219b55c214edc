"""A worker is killed, and the parent waits on its queue until a six-second deadline.
In the fixed twin the worker lives to send its result."""

import json
import multiprocessing
import os
import queue
import signal
import sys
import time

WHERE = "wait_for_result"


def step(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(i * i for i in range(5000))


def worker(results, dies):
    time.sleep(2.5)
    if dies:
        os.kill(os.getpid(), signal.SIGKILL)
    results.put("done")


def wait_for_result(results, deadline):
    try:
        return results.get(timeout=max(0, deadline - time.monotonic()))
    except queue.Empty:
        return None


def run(bad):
    deadline = time.monotonic() + 6
    results = multiprocessing.Queue()
    process = multiprocessing.Process(target=worker, args=(results, bad))
    process.start()
    for _ in range(61):
        step(0.05)
    began = time.perf_counter()
    wait_for_result(results, deadline)
    lost = time.perf_counter() - began
    process.join()
    return lost


if __name__ == "__main__":
    start = time.perf_counter()
    lost = run(sys.argv[1] == "bad")
    print(json.dumps({"wall": time.perf_counter() - start, "lost": lost}))
