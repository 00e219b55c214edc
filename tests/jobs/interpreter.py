"""Time that goes to the interpreter itself: its lock, its collector and its imports."""

import gc
import importlib
import sys
import tempfile
import threading
import time
import zlib
from pathlib import Path

from stopwatch import run_case, seconds, spend_cpu, timing

BLOCK = bytes(1 << 19)


def summarise(pause_s):
    while True:
        sum(range(3000))
        if pause_s:
            time.sleep(pause_s)


def step():
    for _ in range(5):
        sum(range(100_000))
        zlib.crc32(BLOCK)  # gives up the lock, as each of a library's calls does


def busy_thread(bad, _):
    threading.Thread(target=summarise, args=(0 if bad else 0.1,), daemon=True).start()
    used, until = time.thread_time(), time.monotonic() + 5
    with timing("lost"):
        while time.monotonic() < until:
            step()
    seconds["lost"] -= time.thread_time() - used
    if bad:
        seconds["classes.gil"] = seconds["lost"]


def tidy_up():
    gc.collect()


def collecting(bad, _):
    gc.disable()
    samples = [[number] for number in range(700_000)]
    if not bad:
        gc.freeze()
    until = time.monotonic() + 6
    while samples and time.monotonic() < until:
        spend_cpu(0.05)
        with timing("lost", "classes.gc") if bad else timing():
            tidy_up()


def load_plugins(count):
    for number in range(count):
        importlib.import_module(f"plugin{number}")


def slow_imports(bad, _):
    count = 65 if bad else 3
    with tempfile.TemporaryDirectory() as folder:
        for number in range(count):
            Path(folder, f"plugin{number}.py").write_text(
                "import stopwatch\nstopwatch.spend_cpu(1)"
            )
        sys.path.append(folder)
        with timing("lost", "phases.import"):
            load_plugins(count)
    spend_cpu(2)


run_case(globals())
