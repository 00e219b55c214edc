"""Measures what runprobe costs. It fails only if it could not measure. Use a quiet machine."""

import argparse
import os
import signal
import sys

from bench.figures import HEADER
from bench.overhead_agent import full_node, job, kernel_memory, scale, start
from bench.overhead_loads import loads
from bench.overhead_probes import block, call, packet, sharing, switch, verifier
from bench.overhead_profilers import profilers
from bench.overhead_soak import soak
from bench.overhead_storms import storms

USUAL = (switch, sharing, block, packet, call, job, profilers, full_node, kernel_memory)
USUAL += (scale, loads, storms, start)
PARTS = {part.__name__: part for part in (*USUAL, soak, verifier)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; not the last two if none")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--interval", type=int, default=60, help="full_node's, in seconds")
    parser.add_argument("--minutes", type=float, default=20, help="the soak's length")
    parser.add_argument("--no-wall", dest="wall", action="store_false", help="in job and full_node")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))

    print(f"Linux {os.uname().release}, {os.cpu_count()} CPUs\n\n{HEADER}", flush=True)
    for part in [PARTS[name] for name in options.parts] or USUAL:
        for figure in part(options):
            print(figure, flush=True)


if __name__ == "__main__":
    main()
