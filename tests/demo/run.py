"""Trains twice under the real agent, healthy and then with faults, and prints both reports."""

import argparse
import contextlib
import io
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from demo.testbed import run_testbed
from support.agent import clean_environment
from support.node import run_node
from support.paths import BUILD, RUNPROBE

STEPS = 150
QUOTA_CORES, READS_PER_SECOND, LOSS_PERCENT = 0.3, 10, 3
STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


@contextlib.contextmanager
def interruptible():
    """Elsewhere these signals wait, so that nothing is left half made or half removed."""
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)


def inject_nothing(testbed, pod):
    return "nothing"


def inject_faults(testbed, pod):
    pod.main.set_cpu_quota(QUOTA_CORES)
    testbed.disk.limit_reads(pod.main, READS_PER_SECOND)
    testbed.drop_first_dns_query()
    testbed.far.lose(LOSS_PERCENT)
    return (
        f"a quota of {QUOTA_CORES} CPUs, a disk held to {READS_PER_SECOND} reads a second, "
        f"a dropped DNS lookup, {LOSS_PERCENT}% packet loss"
    )


def report_command(run_id, store):
    return [os.path.relpath(RUNPROBE), "report", run_id, "--store", os.path.relpath(store)]


def show_run(node, name, inject):
    """Returns the command that prints the run's report."""
    pod = node.pod(namespace="demo", run_name=name)
    with run_testbed() as testbed:
        print(f"\n=== The {name} run. Injected: {inject(testbed, pod)}.", flush=True)
        try:
            with interruptible():
                print(f"train.py: {testbed.train(pod.main, STEPS)}\n", flush=True)
        finally:
            pod.cgroup.kill_all()
    pod.finish()
    command = report_command(pod.run_id, node.agent.store)
    subprocess.run(command, executable=RUNPROBE, env=clean_environment(), check=True)
    return command


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=BUILD / "demo", help="keeps the store")
    out = parser.parse_args().out.absolute()
    if os.geteuid() != 0:
        sys.exit("The demo loads probes and makes cgroups: run sudo make demo")
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    out.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        node = stack.enter_context(run_node(out, "--window", "5s", as_pod=False))
        runs = {"healthy": inject_nothing, "faulty": inject_faults}
        commands = [show_run(node, name, inject) for name, inject in runs.items()]
        # The agent's log is shown only after a failure.
        with contextlib.redirect_stdout(io.StringIO()):
            stack.close()
    print("\nTo open these reports again:")
    for command in commands:
        print(f"  sudo {shlex.join(command)}")


if __name__ == "__main__":
    main()
