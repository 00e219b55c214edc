"""Only wrong usage keeps the job of `exec` from running. What was not delivered can be sent."""

import contextlib
import fcntl
import json
import os
import uuid

import pytest

from support.agent import runprobe, stored_spans
from support.cgroups import subtree
from support.commands import KERNEL_BTF, Exec, with_capabilities, with_mounts
from support.otlp_peers import HttpReceiver, Reply

pytestmark = pytest.mark.host_only
JOB = ("sh", "-c", 'echo "ran $OTEL_EXPORTER_OTLP_ENDPOINT"; exit 7')


@pytest.fixture
def runner(tmp_path):
    with subtree() as caller:
        yield Exec(caller, tmp_path / "store")


def run_job(runner, **options):
    done = runner.run(*JOB, **options)
    assert (done.returncode, done.stdout.split()[0]) == (7, "ran"), done.stderr
    assert runner.cgroups_left() == []
    return done


@pytest.mark.parametrize(
    ("prefix", "env", "words"),
    [
        (with_capabilities(), {}, "CAP_BPF"),
        (with_capabilities("bpf"), {}, "CAP_PERFMON"),
        (with_mounts(f"mount -t tmpfs none {KERNEL_BTF.parent}"), {}, "CONFIG_DEBUG_INFO_BTF"),
        (with_mounts("umount --all --lazy --types cgroup2"), {}, "unified_cgroup_hierarchy"),
        ((), {"RUNPROBE_CONFIG": "/no/such.yaml"}, "/no/such.yaml"),
        ((), {"RUNPROBE_WINDOW": "soon"}, "RUNPROBE_WINDOW"),
        ((), {"RUNPROBE_COLLECT_DNS_NAMES": ""}, "is empty"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_where_nothing_can_be_recorded_runprobe_becomes_the_job(runner, prefix, env, words):
    runner.prefix, runner.env = prefix, env
    (line,) = run_job(runner).stderr.splitlines()
    assert "the command runs, but is not recorded" in line and words in line
    process = runner.start("sh", "-c", "echo $$")
    assert int(process.communicate(timeout=60)[0]) == process.pid


@pytest.mark.parametrize(
    "env",
    [
        {"OTEL_EXPORTER_OTLP_ENDPOINT": "host:4317"},
        {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1", "OTEL_EXPORTER_OTLP_HEADERS": "x"},
        {"OTEL_EXPORTER_OTLP_ENDPOINT": "https://[::1]:1", "OTEL_EXPORTER_OTLP_CERTIFICATE": "/no"},
    ],
)
def test_the_jobs_own_otel_settings_cost_only_the_export(runner, env):
    runner.env = env
    done = run_job(runner)
    assert done.stdout == f"ran {env['OTEL_EXPORTER_OTLP_ENDPOINT']}\n"
    assert "nothing is being exported" in done.stderr
    assert runner.report()["run"]["ended"]


def test_a_store_that_cannot_be_written_costs_only_the_storing(runner):
    runner.store.mkdir()
    runner.prefix = with_mounts(f"mount -t tmpfs -o ro none {runner.store}")
    with contextlib.closing(HttpReceiver()) as receiver:
        runner.env = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}
        said = run_job(runner).stderr
    assert said.count("Read-only") == 1 and "Error (status 7)" in said
    assert {span.trace_id.hex() for span in receiver.spans()} == {runner.run_id}


def test_the_job_waits_for_no_other_writer(runner):
    runner.store.mkdir()
    with (runner.store / ".usage").open("w") as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)
        process = runner.start("echo", "ran")
        assert process.stdout.readline() == "ran\n"
    process.communicate(timeout=60)
    assert runner.report()["run"]["ended"]


@pytest.mark.parametrize("files", [45_000, 49_990], ids=["large", "full"])
def test_twenty_at_once_on_a_large_store_are_all_recorded(runner, files):
    runner.store.mkdir()
    for _ in range(files):
        path = runner.store / f"run-{uuid.uuid4().hex}.jsonl"
        path.write_text("\n")
        os.utime(path, (1, 1))
    runners = [Exec(runner.caller, runner.store) for _ in range(20)]
    for process in [each.start("echo", "ran") for each in runners]:
        out, err = process.communicate(timeout=120)
        assert (out, process.returncode, "warning" in err) == ("ran\n", 0, False), err
    assert all(each.report()["run"]["ended"] for each in runners)


def test_a_writer_that_was_given_no_cap_keeps_the_stores(runner):
    runner.run("true", flags=["--store-max-size", "10GiB"])
    with (runner.store / f"run-{'1' * 32}.jsonl").open("w") as sparse:
        sparse.truncate(3 << 30)
    (runner.store / ".usage").write_text(f"{3 << 30:20} {2:20}\n{10 << 30:20}\n")
    before = {file.name: file.stat().st_size for file in runner.store.glob("*.jsonl")}
    Exec(runner.caller, runner.store).run("true")
    assert before.items() < {f.name: f.stat().st_size for f in runner.store.iterdir()}.items()


def test_send_delivers_what_exec_could_not(runner):
    with contextlib.closing(HttpReceiver()) as receiver:
        receiver.default = Reply(401)
        runner.env = {
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": receiver.url,
            "RUNPROBE_TRACES_HEAD": "0s",
        }
        assert f"`runprobe send {runner.run_id}`" in runner.run("sleep", 1.5).stderr
        assert len(list(runner.store.glob(".unsent*"))) == 1
        send = ("send", runner.run_id, "--store", runner.store)
        refused = runprobe(*send, env=runner.env)
        assert (refused.returncode, "HTTP 401" in refused.stderr) == (1, True)

        receiver.default = Reply()
        done = runprobe(*send, env=runner.env)
    lines = [
        line for file in runner.store.glob("*.jsonl") for line in file.read_text().splitlines()
    ]
    ids = [json.loads(x)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["spanId"] for x in lines]
    assert len(stored_spans(runner.store)) < len(ids)
    assert sorted(span.span_id.hex() for span in receiver.spans()) == sorted(ids)
    assert (done.returncode, done.stdout.split()[:2]) == (0, ["Sent", str(len(ids))])
    assert list(runner.store.glob(".unsent*")) == []


def test_send_says_what_it_lacks(runner):
    send = ("send", runner.run_id, "--store", runner.store)
    assert "OTEL_EXPORTER_OTLP_ENDPOINT" in runprobe(*send).stderr
    done = runprobe(*send, env={"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1"})
    assert (done.returncode, f"no spans of run {runner.run_id}" in done.stderr) == (1, True)
