"""Work that is costly to watch. Each goes on for `seconds`, and its size is its first argument."""

import os
import threading
import time

from stage import compute, play


def in_threads(count, work):
    threads = [threading.Thread(target=work) for _ in range(int(count))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def waking_threads(count, seconds, gap_s="0.1"):
    until = time.monotonic() + float(seconds)

    def keep_waking():
        while time.monotonic() < until:
            time.sleep(float(gap_s))

    in_threads(count, keep_waking)


def deep_stack(depth, seconds):
    if int(depth) > 0:
        deep_stack(int(depth) - 1, seconds)
        return
    for _ in range(int(float(seconds) / 0.05)):
        compute(0.04)
        time.sleep(0.01)


def new_processes(per_second, seconds):
    began, started = time.monotonic(), 0
    while (elapsed := time.monotonic() - began) < float(seconds):
        time.sleep(max(started / int(per_second) - elapsed, 0))
        os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)
        started += 1
    if started < 0.95 * int(per_second) * float(seconds):
        raise RuntimeError(f"only {started} processes were started")


def one_woken_by_all(per_second, seconds):
    """A process on each CPU writes to the pipe that this one reads."""
    reading, writing = os.pipe()
    cpus = os.sched_getaffinity(0)
    until = time.monotonic() + float(seconds)
    for cpu in cpus:
        if os.fork() == 0:
            os.sched_setaffinity(0, {cpu})
            while time.monotonic() < until:
                os.write(writing, b".")
                time.sleep(len(cpus) / int(per_second))
            os._exit(0)
    os.close(writing)
    while os.read(reading, 64):
        pass


play(globals())
