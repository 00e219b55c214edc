"""The loop logs to a pipe that a child reads slowly, so writes block once it is full.
In the fixed twin the child reads at once."""

import json
import os
import sys
import time

WHERE = "write_log"
RECORD = b"x" * 8191 + b"\n"


def step(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(i * i for i in range(5000))


def read_log(source, pause):
    while os.read(source, len(RECORD)):
        time.sleep(pause)


def write_log(sink):
    os.write(sink, RECORD)


def run(bad):
    source, sink = os.pipe()
    reader = os.fork()
    if reader == 0:
        os.close(sink)
        read_log(source, 0.02 if bad else 0)
        os._exit(0)
    os.close(source)
    lost = 0.0
    for _ in range(320):
        step(0.01)
        began = time.perf_counter()
        write_log(sink)
        lost += time.perf_counter() - began
    os.close(sink)
    os.waitpid(reader, 0)
    return lost


if __name__ == "__main__":
    start = time.perf_counter()
    lost = run(sys.argv[1] == "bad")
    print(json.dumps({"wall": time.perf_counter() - start, "lost": lost}))
