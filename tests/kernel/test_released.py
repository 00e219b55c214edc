"""Today's agent and `balance` take over from a release's."""

import contextlib
import json
import re
from pathlib import Path

import pytest

from support import cgroups
from support.agent import Agent, report, runprobe
from support.balance import CPU_TREE, QUOTA, Balance, cpu_child, cpu_file, quota_cores
from support.block_io import disk_io
from support.disks import loop_disk
from support.dns_client import dns_network
from support.node import NODE_NAME, run_node
from support.otlp_peers import HttpReceiver
from support.releases import each_release
from support.waiting import wait_for

pytestmark = pytest.mark.host_only


@each_release
def test_its_backlog_is_sent_and_its_runs_are_kept(release, tmp_path):
    store = release.copy_store(tmp_path / "store")
    flags = ("--cluster-name", "research", "--node-name", NODE_NAME)
    with cgroups.subtree() as root, contextlib.closing(HttpReceiver()) as receiver:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_BSP_SCHEDULE_DELAY": 0}
        with Agent(tmp_path, root.path, *flags, env=env):
            wait_for(receiver.spans, "the backlog")
        assert [span.span_id.hex() for span in receiver.spans()] == release.interface["unsent"]
    assert not any(path.stat().st_mode & 0o077 for path in (store, *store.iterdir()))
    for run_id in release.run_ids:
        totals = report(run_id, store)["totals"]
        for group, then in release.read(f"reports/{run_id}.json")["totals"].items():
            assert then.items() <= totals[group].items()


@each_release
def test_its_journal_is_put_back(release, tmp_path):
    """Only what names the boot and the cgroup, or spells a quota, is made this host's."""
    journal = release.read("balance.json")
    (value,) = journal["values"]
    with cgroups.subtree() as root:
        job, balance = cpu_child(root, "job"), Balance(tmp_path, root)
        job.set_cpu_quota(0.1)
        journal["boot_id"] = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        journal["tree_inode"] = CPU_TREE.stat().st_ino
        period = "" if cgroups.HYBRID else " 100000"
        value |= {"cgroup": f"/{job.relative}", "inode": cpu_file(job, "").stat().st_ino}
        value |= {"file": QUOTA, "original": value["original"] + period}
        value["written"] = [each + period for each in value["written"]]
        balance.journal.parent.mkdir(0o755)
        balance.journal.write_text(json.dumps(journal))

        assert runprobe("balance", "--restore", *balance.place).returncode == 0
        assert quota_cores(job) == 0.9


@each_release
def test_its_metrics_and_routes_are_served(release, tmp_path):
    with (
        contextlib.closing(HttpReceiver()) as receiver,
        run_node(tmp_path, env={"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}) as node,
        dns_network(node) as network,
        loop_disk() as disk,
    ):
        client = network.client()
        network.far.set_rules("input", "tcp flags syn numgen inc mod 2 == 0 drop")
        client.resolve("data.example.test")
        client.tcp().close()
        for operation in ("read", "flush"):
            disk_io(client.pod.main, disk.path, operation, 3)
        protected, yielding = (cpu_child(node.root, name).path for name in ("server", "job"))
        with Balance(tmp_path, node.root, "--protect", protected, "--yield", yielding) as balance:
            text = node.agent.get("/metrics") + balance.get("/metrics")
            for route in release.interface["routes"]["agent"]:
                assert (node.agent.status(route), balance.status(route)) == (200, 200)
        network.end_test()
    served = dict(re.findall(r"^# TYPE (\S+) (\S+)", text, re.M))
    assert release.interface["metrics"].items() - served.items() == set()
