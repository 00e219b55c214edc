"""Imports PyTorch once, and forks each run of the job. Its argument is a file of shards.

A line of input is a JSON list of jobs, which run together. The answer is a line with each one's
wall time and its loop's time off the CPU, from joining its pod to its end, or zeros if it failed.
"""

import ctypes
import gc
import json
import mmap
import os
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import torch

from bench.job import train
from bench.job_spec import Job
from support.netns import CLONE_NEWNET, LIBC

CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000
DEADLINE_S = 600


def check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def enter_namespaces(job):
    with open(job.network) as network:
        check(LIBC.setns(network.fileno(), CLONE_NEWNET))
    check(LIBC.unshare(CLONE_NEWNS))
    check(LIBC.mount(None, b"/", None, ctypes.c_ulong(MS_REC | MS_PRIVATE), None))
    for name, file in job.etc.items():
        target = f"/etc/{name}".encode()
        check(LIBC.mount(file.encode(), target, None, ctypes.c_ulong(MS_BIND), None))


def timed_run(job):
    signal.alarm(DEADLINE_S)
    enter_namespaces(job)
    os.sched_setaffinity(0, job.cpus)
    for file in job.procs_files:
        Path(file).write_text("0")
    profiler = job.profiled and torch.profiler.profile(with_stack=True)
    joined, used = time.monotonic(), time.thread_time()
    if profiler:
        profiler.start()  # and not stopped, since the time to read it is not the job's
    train(job)
    wall_s = time.monotonic() - joined
    return wall_s, wall_s - (time.thread_time() - used)


def fork(job, times, index):
    if pid := os.fork():
        return pid
    try:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        times[2 * index], times[2 * index + 1] = timed_run(job)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def run_together(jobs):
    times = memoryview(mmap.mmap(-1, 2 * len(jobs) * ctypes.sizeof(ctypes.c_double))).cast("d")
    for pid in [fork(job, times, index) for index, job in enumerate(jobs)]:
        os.waitpid(pid, 0)
    return list(zip(times[::2], times[1::2], strict=True))


def warm_up(data):
    """Loads the code that runs need. One thread starts no pool, which a fork would lose."""
    with tempfile.NamedTemporaryFile() as checkpoint:
        train(Job(steps=1, data=data, cpus=[], rows=8, checkpoint=checkpoint.name))
    gc.collect()
    gc.freeze()


def main():
    warm_up(sys.argv[1])
    print(json.dumps("ready"), flush=True)
    for line in sys.stdin:
        print(json.dumps(run_together([Job(**job) for job in json.loads(line)])), flush=True)


if __name__ == "__main__":
    main()
