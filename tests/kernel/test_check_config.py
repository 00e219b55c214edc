"""`runprobe check` on the config file, the kubeconfig and the OTEL_* variables."""

import json

import pytest

from support.agent import runprobe
from support.cgroups import subtree
from support.commands import with_capabilities
from support.fake_apiserver import FakeApiServer

pytestmark = pytest.mark.host_only


@pytest.fixture
def check(tmp_path):
    def run(config, *flags, **options):
        (tmp_path / "c.yaml").write_text(config)
        flags += ("--config", tmp_path / "c.yaml", "--cgroup-root", root.path)
        return runprobe("check", *flags, **options)

    with subtree() as root:
        yield run


def test_without_privileges_a_good_file_is_told_from_a_bad_one(check, tmp_path):
    good, prefix = "store: spans\nkubeconfig: /on/the/node\n", with_capabilities()
    done = check(good, "--config-only", prefix=prefix)
    assert (done.returncode, done.stdout, done.stderr) == (0, "config   ok\n", "")
    assert json.loads(check(good, "--config-only", "--format", "json").stdout)["config"]["ok"]
    assert not (tmp_path / "spans").exists()

    done = check(good + "windwo: 1s", "--config-only", prefix=prefix)
    assert (done.returncode, done.stdout) == (1, "")
    assert "c.yaml:3: unknown key 'windwo'; did you mean window?" in done.stderr

    done = check("window: 1s", prefix=prefix)
    assert done.returncode == 1
    assert done.stdout.startswith("config   ok\n") and "--config-only" in done.stdout
    assert runprobe("check", "--config-only").returncode == 2


def test_what_would_stop_the_agent_fails_the_check(check):
    def failures(env=None):
        flags = ("--format", "json", "--disable", "dns,tcp,offcpu,block")
        done = check(f"kubeconfig: {api.kubeconfig}", *flags, env=env)
        found = json.loads(done.stdout)
        whys = [found[key]["why"] for key in ("kubeconfig", "export") if not found[key]["ok"]]
        assert done.returncode == bool(whys)
        return " ".join(whys)

    with FakeApiServer() as api:
        assert failures() == ""
        assert "OTEL_EXPORTER_OTLP_ENDPOINT" in failures({"OTEL_EXPORTER_OTLP_ENDPOINT": "ftp://"})
        api.write_kubeconfig({"exec": {"command": "aws"}})
        assert "'exec' is not supported" in failures()
        assert api.requests == []


@pytest.mark.parametrize(
    ("phases", "says"),
    [
        ("", None),
        ("{eval: score, data: [next_batch, 'io/*.py:read_?'], other: }", None),
        ("[score]", "phases must hold lines such as"),
        ("{evaluation: score}", "phases.evaluation is no phase"),
        ("{eval: 'score, rank'}", "write several as [a, b]"),
        ("{eval: 'metrics.py:'}", "FUNCTION or FILE:FUNCTION"),
        ("{eval: [{score: 1}]}", "FUNCTION or FILE:FUNCTION"),
        (f"{{eval: {'f' * 64}}}", "63 bytes"),
        (f"{{eval: {[f'f{i}' for i in range(65)]}}}", "more than 64 functions"),
    ],
)
def test_a_mistake_among_the_phases_is_named(check, phases, says):
    done = check(f"phases: {phases}\n", "--config-only")

    assert done.returncode == bool(says)
    assert "c.yaml:1: " in done.stderr and says in done.stderr if says else done.stderr == ""
