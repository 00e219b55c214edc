"""A service beside a batch job: with no control, with `balance`, and under a static limit.

That is the rate that the job had on average with `balance`, or for memory its last limit.
"""

import argparse
import re
import tempfile
import time
from pathlib import Path

from support.contenders import MIB, contenders
from support.guest import GUEST

BUSY_S, QUIET_S = 6, 4


def set_static_limit(rig, limit):
    if rig.resource == "io":
        (rig.job.path / "io.max").write_text(f"{rig.disk.number} rbps={limit}")
    if rig.resource == "memory":
        (rig.job.path / "memory.high").write_text(str(limit + 8 * MIB))


def measure(rig, bursts, limit=0):
    """p50 and p99 of every request, p99 in the later bursts, and the job's MiB/s."""
    go, durations = rig.start_service(BUSY_S, QUIET_S, bursts)
    if limit:
        set_static_limit(rig, limit)
    rig.start_batch(limit)
    time.sleep(4)
    start, before = time.monotonic(), rig.batch_bytes()
    go()
    took = durations()
    rate = (rig.batch_bytes() - before) / (time.monotonic() - start) / MIB
    every, later = sorted(s for _, s in took), sorted(s for burst, s in took if burst >= bursts / 2)
    return [
        1000 * row[int(part * len(row))]
        for row, part in ((every, 0.5), (every, 0.99), (later, 0.99))
    ] + [rate]


def compare(resource, options):
    limit = 0
    for case in ("no control", "balance", "static limit"):
        with (
            tempfile.TemporaryDirectory() as directory,
            contenders(resource, Path(directory)) as rig,
        ):
            if resource == "network":
                rig.use_congestion_control(options.congestion)
            if case == "balance":
                with rig.balance("--apply") as balance:
                    figures = measure(rig, options.bursts)
                last = float(re.findall(r" to ([\d.]+) MiB", balance.log)[-1])
                limit = int(MIB * (last if resource == "memory" else figures[-1]))
            else:
                figures = measure(rig, options.bursts, limit)
        print(f"| {resource}: {case} |", " | ".join(f"{n:.1f}" for n in figures), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("resources", nargs="+", choices=("io", "memory", "network"))
    parser.add_argument("--bursts", type=int, default=4)
    parser.add_argument("--congestion", default="cubic")
    options = parser.parse_args()
    if not GUEST and options.resources != ["network"]:
        parser.error("io and memory are measured in a guest")
    print("| Case | p50 (ms) | p99 | p99 in the second half | Job's MiB/s |")
    for resource in options.resources:
        compare(resource, options)


if __name__ == "__main__":
    main()
