"""One pod floods a signal while another has one event."""

import subprocess
import time

from bench.figures import Figure
from bench.overhead_rig import PROGRAMS, exporting_node, started, workshop
from support import netns

STORM_S, LOOKUPS_PER_SECOND = 5, 20_000


def _outcome(what, counted, truth, noisy, quiet, prefix):
    yield Figure(f"{what}: counted, less the truth of {truth:,}", [counted - truth], "", 0, 0)
    per_span = [len(span["events"]) for span in noisy.spans()]
    yield Figure(f"{what}: events in a span", [max(per_span)], at_most=24)
    yield Figure(f"{what}: the quiet pod's events", [len(quiet.events(prefix))], at_least=1)


def _dns_storm(node):
    noisy, quiet, count = node.pod(), node.pod(), STORM_S * LOOKUPS_PER_SECOND
    with workshop() as shop:
        ask = shop.network.wrap([PROGRAMS / "dns_load"])
        storm = noisy.main.spawn(*ask, count, LOOKUPS_PER_SECOND, stdout=subprocess.PIPE)
        time.sleep(STORM_S / 2)
        quiet.main.run(*ask, 1, 1)
        rate = float(storm.communicate()[0])
    counted = noisy.finish()["totals"]["dns"]["queries"]
    quiet.finish()
    yield Figure("DNS storm", [rate], "lookups/s", at_least=0.99 * LOOKUPS_PER_SECOND)
    yield from _outcome("DNS storm", counted, count, noisy, quiet, "runprobe.dns.")


def _retransmit_storm(node):
    noisy, quiet = node.pod(), node.pod()
    with netns.pair() as (near, far), netns.pair() as (aside, silent):
        far.lose(5)
        silent.lose(100)
        with started(far.wrap(["iperf3", "--server", "--one-off", "--forceflush"])):
            client = ["iperf3", "--client", far.ipv4, "--time", STORM_S, "--parallel", 32]
            storm = noisy.main.spawn(*near.wrap([*client, "--logfile", "/dev/null"]))
            knock = ["iperf3", "--client", silent.ipv4, "--connect-timeout", 1500]
            quiet.main.run(*aside.wrap([*knock, "--logfile", "/dev/null"]), check=False)
            storm.wait(60)
        near.run("ss", "--kill", "--tcp", "state", "connected")
        time.sleep(1)
        truth = near.counters()["TcpRetransSegs"]
        counted = noisy.finish()["totals"]["tcp"]["retransmitted_segments"]
    quiet.finish()
    yield from _outcome("Retransmit storm", counted, truth, noisy, quiet, "runprobe.tcp.")


def storms(_):
    with exporting_node() as node:
        yield from _dns_storm(node)
        yield from _retransmit_storm(node)
