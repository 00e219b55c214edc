"""The real agent while its collector is away, it is killed, or its disk is full."""

import contextlib
import os
import signal
import socket
import subprocess
import threading
import time

import pytest

from support import disks
from support.agent import LOOPBACK, report, stored_spans
from support.node import run_node
from support.otlp_peers import HttpReceiver, Reply
from support.waiting import wait_for

pytestmark = pytest.mark.host_only
BACKLOG = "runprobe_agent_export_backlog_bytes"
QUICK = ("--window", "200ms")
TICK = ("sh", "-c", "while sleep 0.05; do :; done")


def sending_to(url):
    return {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": url, "OTEL_BSP_SCHEDULE_DELAY": 50}


def ids_at(receiver):
    return [span.span_id.hex() for span in receiver.spans()]


def ids_in(store):
    return [span["spanId"] for span in stored_spans(store)]


def let_windows_pass(pod, count):
    before = len(pod.spans())
    wait_for(lambda: len(pod.spans()) >= before + count, f"{count} windows")


class Collector:
    """Away in one of three ways until `come_back()`, at the same address."""

    def __init__(self, fault, stack):
        self._stack, self._gate = stack, threading.Event()
        if fault == "down":
            # Bound but not listening, so connections are refused and the port stays ours.
            self._placeholder = stack.enter_context(socket.socket())
            self._placeholder.bind(("127.0.0.1", 0))
            self.port, self.receiver = self._placeholder.getsockname()[1], None
        else:
            self._listen(0)
            self.receiver.default = Reply(503, gate=self._gate if fault == "hung" else None)

    def _listen(self, port):
        self.receiver = self._stack.enter_context(contextlib.closing(HttpReceiver(port=port)))
        self.port = self.receiver.port

    def come_back(self):
        if not self.receiver:
            self._placeholder.close()
            self._listen(self.port)
        self.receiver.default = Reply()
        self._gate.set()


@pytest.mark.parametrize(
    ("fault", "stop"),
    [("down", signal.SIGKILL), ("hung", signal.SIGKILL), ("refusing", signal.SIGTERM)],
)
def test_every_stored_span_arrives_afterwards(tmp_path, fault, stop):
    with contextlib.ExitStack() as stack:
        collector = Collector(fault, stack)
        env = sending_to(f"http://127.0.0.1:{collector.port}/v1/traces")
        env |= {"OTEL_BSP_MAX_QUEUE_SIZE": 8, "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": 8}
        node = stack.enter_context(run_node(tmp_path, *QUICK, as_pod=False, env=env))
        pod, agent = node.pod(), node.agent
        ticker = pod.main.spawn(*TICK)
        let_windows_pass(pod, 12)
        assert (agent.status("/healthz"), agent.status("/readyz")) == (200, 200)
        assert agent.metric("runprobe_agent_export_queue_depth") <= 8
        assert agent.metric(BACKLOG) > 0
        assert agent.metric("runprobe_agent_export_dropped_total") == 0
        assert agent.stop(stop) == (0 if stop == signal.SIGTERM else -stop)
        left = set(ids_in(agent.store))

        collector.come_back()
        with agent:
            wait_for(lambda: left <= set(ids_at(collector.receiver)), "the backlog")
            let_windows_pass(pod, 1)
            found = pod.finish()
            ticker.wait()
            wait_for(lambda: agent.metric(BACKLOG) == 0, "the rest to be queued")
        assert set(ids_at(collector.receiver)) == set(ids_in(agent.store))
        assert "time" in [gap["what"] for gap in found["not_measured"]]

        calls = len(collector.receiver.calls)
        with agent:
            assert agent.metric(BACKLOG) == 0
        assert len(collector.receiver.calls) == calls


@contextlib.contextmanager
def small_disk(directory):
    directory.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "none", directory], check=True)
    try:
        yield directory
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)


def fill(disk):
    with (
        (disk / "ballast").open("ab", buffering=0) as ballast,
        pytest.raises(OSError, match="space"),
    ):
        for _ in range(1000):
            ballast.write(bytes(4096))


def test_on_a_full_disk_it_starts_and_sends_and_later_stores_again(tmp_path):
    with small_disk(tmp_path / "store") as disk, contextlib.closing(HttpReceiver()) as receiver:
        fill(disk)
        with run_node(tmp_path, *QUICK, as_pod=False, env=sending_to(receiver.url)) as node:
            pod, agent = node.pod(), node.agent
            ticker = pod.main.spawn(*TICK)
            for _ in range(2):
                sent, stored = len(receiver.spans()), len(pod.spans())
                wait_for(lambda sent=sent: len(receiver.spans()) >= sent + 5, "spans from memory")
                assert agent.metric("runprobe_agent_store_failed_writes_total") > 0
                os.truncate(disk / "ballast", 0)
                wait_for(lambda stored=stored: len(pod.spans()) >= stored + 3, "stored spans")
                fill(disk)
            os.truncate(disk / "ballast", 0)
            found = pod.finish()
            ticker.wait()
        assert set(ids_in(disk)) < set(ids_at(receiver))
        assert len(ids_at(receiver)) == len(set(ids_at(receiver)))
        assert "spans" not in [gap["what"] for gap in found["not_measured"]]
        assert "No space left" in agent.log


def test_after_a_cut_last_line_the_rest_reads_and_sending_goes_on(tmp_path):
    with (
        contextlib.closing(HttpReceiver()) as receiver,
        run_node(tmp_path, *QUICK, as_pod=False, env=sending_to(receiver.url)) as node,
    ):
        pod = node.pod()
        ticker = pod.main.spawn(*TICK)
        let_windows_pass(pod, 3)
        node.agent.stop(signal.SIGKILL)
        (file,) = node.agent.store.glob("*.jsonl")
        os.truncate(file, file.stat().st_size - 100)
        before = report(pod.run_id, node.agent.store)
        sent = len(set(ids_at(receiver)))
        with node.agent:
            wait_for(lambda: len(set(ids_at(receiver))) >= sent + 5, "more spans")
        after = report(pod.run_id, node.agent.store)
        ticker.kill()
        ticker.wait()
    assert after["totals"]["offcpu"]["sleep_s"] >= before["totals"]["offcpu"]["sleep_s"] > 0
    assert after["run"] != before["run"]
    assert [gap["why"][:2] for gap in after["not_measured"] if gap["what"] == "spans"] == ["1 "]


def test_a_frozen_disk_stalls_neither_measuring_nor_health(tmp_path):
    with (
        disks.loop_disk() as disk,
        disks.mounted(disk, tmp_path / "store") as store,
        run_node(tmp_path, *QUICK) as node,
    ):
        pod = node.pod()
        pod.main.spawn(*TICK)
        let_windows_pass(pod, 2)
        subprocess.run(["fsfreeze", "--freeze", store], check=True)
        try:
            stored, cpu_s = len(pod.spans()), []
            for _ in range(3):
                time.sleep(0.5)
                with LOOPBACK.open(f"{node.agent.url}/healthz", timeout=5) as reply:
                    assert reply.status == 200
                cpu_s.append(pod.metric("runprobe_cpu_time_seconds_total"))
            assert cpu_s == sorted(set(cpu_s))
            assert len(pod.spans()) <= stored + 1
        finally:
            subprocess.run(["fsfreeze", "--unfreeze", store], check=True)
        pod.finish()
        numbers = [span["attributes"]["runprobe.span.sequence"] for span in pod.spans()]
        assert numbers == list(range(len(numbers)))
        assert len(numbers) > stored + 5
