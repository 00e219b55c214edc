"""Pods come and go while the collector fails and recovers."""

import time
from collections import deque
from statistics import median

from bench.figures import Figure
from bench.meters import MB
from bench.overhead_rig import exporting_node, workshop
from support.fake_apiserver import finished

LIVE_PODS, NEW_POD_S, FLAP_S, INTERVAL_S = 50, 1, 30, 10
WARM_UP = 0.5  # of the time: ended pods are remembered for five minutes


def _end(node, pod, process):
    pod.cgroup.remove()
    process.wait()
    node.api.put(finished(pod.manifest))
    node.api.delete(pod.manifest)


def soak(options):
    live, resident, descriptors = deque(), [], []
    with workshop() as shop, exporting_node(INTERVAL_S) as node:
        began = time.monotonic()
        while (elapsed := time.monotonic() - began) < 60 * options.minutes:
            node.collector.status = 503 if elapsed // FLAP_S % 2 else 200
            pod = node.pod(namespace=f"team-{len(resident) % 10}")
            live.append((pod, shop.start_busy(pod, 8, 0.25, 1)))
            if len(live) > LIVE_PODS:
                _end(node, *live.popleft())
            resident.append(node.meter.resident_bytes() / MB)
            descriptors.append(node.meter.descriptor_count())
            time.sleep(NEW_POD_S)
        while live:
            _end(node, *live.popleft())
        accepted = node.collector.accepted
    yield Figure("Soak: pods", [len(resident)])
    yield Figure("Soak: requests accepted", [accepted], at_least=1)
    for what, samples, unit, slack in (
        ("resident", resident, "MB", 0.5),
        ("descriptors", descriptors, "", 1),
    ):
        warm = samples[round(WARM_UP * len(samples)) :]
        fifth = len(warm) // 5
        growth = median(warm[-fifth:]) - median(warm[:fifth])
        yield Figure(f"Soak: {what} after warm-up", warm, unit)
        yield Figure(f"Soak: {what}, last fifth of that less its first", [growth], unit, slack)
