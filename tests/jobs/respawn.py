"""Loader workers are restarted every epoch and repeat a CPU-bound start-up.
The fixed twin keeps its workers from one epoch to the next."""

import json
import multiprocessing
import sys
import time

WHERE = "start_workers"


def step(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(i * i for i in range(5000))


def worker(pipe):
    end = time.thread_time() + 0.06
    while time.thread_time() < end:
        sorted(str(i) for i in range(2000))
    pipe.send("ready")
    pipe.recv()


def start_workers():
    workers = []
    for _ in range(2):
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.Process(target=worker, args=(theirs,))
        process.start()
        workers.append((process, ours))
    for _, pipe in workers:
        pipe.recv()
    return workers


def run(bad):
    lost, workers, epochs = 0.0, [], 44
    for epoch in range(epochs):
        began = time.perf_counter()
        workers = workers or start_workers()
        lost += time.perf_counter() - began
        step(0.072)
        if bad or epoch == epochs - 1:
            for process, pipe in workers:
                pipe.send("stop")
                process.join()
            workers = []
    return lost


if __name__ == "__main__":
    start = time.perf_counter()
    lost = run(sys.argv[1] == "bad")
    print(json.dumps({"wall": time.perf_counter() - start, "lost": lost}))
