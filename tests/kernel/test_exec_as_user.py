"""`runprobe exec` for an ordinary user, through the real sudo."""

import json
import os
import shutil
import stat
import subprocess

import pytest

from support import accounts
from support.accounts import EXTRA_GID, GID, PASSWORD, UID
from support.agent import report
from support.cgroups import subtree
from support.commands import Exec
from support.terminal import shell

pytestmark = pytest.mark.host_only
SYSTEM_PYTHON = "/usr/bin/python3"
SHOW_ALL = """
import json, os, resource, sys
status = [line for line in open("/proc/self/status") if line.startswith(("Uid", "Gid", "Gro", "Cap", "Sig", "Umask", "NoNew")) and not line.startswith("SigQ")]
limits = [resource.getrlimit(number) for number in range(16)]
print(json.dumps([sys.prefix, dict(os.environ), status, limits, os.getcwd(), os.listdir("/proc/self/fd")]))
"""  # noqa: E501


@pytest.fixture
def ada():
    with accounts.account() as made:
        yield made


@pytest.fixture
def runner(ada):
    with subtree() as caller:
        yield Exec(caller, None, ada.logged_in, {"HOME": ada.home}, ada.program)


def store_of(ada):
    return ada.home / ".local/state/runprobe"


def make_venv(folder):
    subprocess.run([SYSTEM_PYTHON, "-m", "venv", "--without-pip", folder], check=True)
    return f". {folder}/bin/activate"


def make_conda(folder):
    tool = shutil.which("micromamba") or pytest.skip("needs micromamba")
    create = [tool, "create", "--quiet", "--yes", "--override-channels", "-c", "conda-forge"]
    subprocess.run([*create, "--always-copy", "-p", folder, "python=3.12"], check=True)
    own = shutil.copy(tool, folder.parent)
    return f'eval "$({own} shell activate --shell bash --prefix {folder})"'


@pytest.mark.parametrize("make", [make_venv, make_conda])
def test_the_job_has_exactly_the_callers_environment(runner, ada, make):
    activate = make(ada.top / "env")
    runner.prefix = [*ada.logged_in, "bash", "-ec", f'{activate}; umask 027; exec "$@"', "bash"]
    runner.env |= {"LD_LIBRARY_PATH": "/opt/cuda/lib", "PYTHONPATH": "/opt/lib", "TOKEN": "x y\n"}
    done = runner.run("python", "-c", SHOW_ALL, cwd=ada.home)
    alone = runner.without_runprobe("python", "-c", SHOW_ALL, cwd=ada.home)

    assert json.loads(done.stdout) == json.loads(alone)
    assert json.loads(done.stdout)[0] == str(ada.top / "env")
    assert report(runner.run_id, store_of(ada))["totals"]["cpu"]["time_s"] > 0


def test_the_store_is_hers_alone_and_the_recorder_has_her_settings(runner, ada):
    runner.env |= {"RUNPROBE_DISABLE": "dns", "OTEL_TRACES_EXPORTER": "console"}
    done = runner.run("true", umask=0)

    assert "resourceSpans" in done.stderr
    assert report(runner.run_id, store_of(ada))["totals"]["dns"]["queries"] is None
    assert {(p.stat().st_uid, p.stat().st_gid) for p in ada.home.rglob("*")} == {(UID, GID)}
    modes = {stat.S_IMODE(p.stat().st_mode) for p in (store_of(ada), *store_of(ada).iterdir())}
    assert modes == {0o700, 0o600}


def test_a_password_is_asked_for_and_the_terminal_is_then_the_jobs(runner, ada):
    ada.allow_sudo("ada ALL=(ALL) ALL")
    with shell(runner.caller, ada.logged_in, runner.env) as terminal:
        job = """sh -c 'printf "name? "; read name; echo "hello $name"'"""
        terminal.type(f"{ada.program} exec -- {job}\n")
        terminal.expect("password for ada, to load runprobe's probes: ")
        terminal.type(f"{PASSWORD}\n")
        terminal.expect(r"\nname\? ")
        terminal.type("world\n")
        terminal.expect(r"hello world\r\n\r\nRun \w+  sh\r\n|hello world\r\n\r\n\x1b")
        terminal.expect("ready> ")

        terminal.type(f"sudo -k; {ada.program} exec -- printf 'r%s' an & wait\n")
        assert "is not recorded" in terminal.expect("ran")


@pytest.mark.parametrize("rule", ["", "ada ALL=(ALL) ALL"], ids=["no sudoer", "no terminal"])
def test_without_sudo_the_job_still_runs(runner, ada, rule):
    ada.allow_sudo(rule)
    done = runner.run("sh", "-c", "cat; exit 7", given="input", start_new_session=True)

    assert (done.returncode, done.stdout) == (7, "input")
    assert "is not recorded: the probes need root" in done.stderr


def test_a_rule_for_the_recorder_alone_will_do(runner, ada):
    ada.allow_sudo(f"ada ALL=(root) NOPASSWD: {ada.program} exec-recorder *")
    assert runner.run("id", "-u").stdout == f"{UID}\n"
    assert report(runner.run_id, store_of(ada))["run"]["ended"]


@pytest.fixture(params=["as herself", "under sudo"])
def either_way(request, runner, ada):
    runner.prefix = [*ada.logged_in, *["sudo"] * (request.param == "under sudo")]
    return runner


def test_paths_are_opened_as_the_caller(either_way, ada):
    (closed := ada.top / "closed").mkdir(0o700)
    (closed / "config.yaml").write_text("s3cret: 1")
    either_way.store = closed / "store"
    done = either_way.run("echo", "ran")
    assert (done.stdout, "spans are not being stored" in done.stderr) == ("ran\n", True)
    assert either_way.run_id in done.stderr

    done = either_way.run("echo", "ran", flags=["--config", closed / "config.yaml"])
    assert (done.stdout, "Permission denied" in done.stderr) == ("ran\n", True)
    assert "s3cret" not in done.stderr
    assert os.listdir(closed) == ["config.yaml"]


def test_her_groups_count_and_her_home_is_hers(either_way, ada):
    (shared := ada.top / "shared").mkdir()
    os.chown(shared, 0, EXTRA_GID)
    shared.chmod(0o770)
    for given, made in ((shared / "x", shared / "x"), ("~/y", ada.home / "y")):
        either_way.run("true", flags=[f"--store={given}"], cwd=ada.top)
        assert report(either_way.run_id, made)["run"]["ended"]
        assert made.stat().st_uid == UID


def test_under_sudo_the_job_is_the_callers(runner, ada):
    runner.prefix = [*ada.logged_in, "sudo"]
    script = 'id -ru; id -u; id -G; echo "$HOME $USER"; grep CapPrm /proc/self/status'
    done = runner.run("sh", "-c", script + "; grep Uid /proc/self/status")

    expected = [UID, UID, GID, EXTRA_GID, ada.home, "ada", "CapPrm:", "0" * 16, "Uid:", *[UID] * 4]
    assert done.stdout.split() == [*map(str, expected)]
    shown = runner.without_runprobe(ada.program, "report", runner.run_id, "--format", "json")
    assert json.loads(shown)["run"]["id"] == runner.run_id


def test_a_caller_with_no_home_is_not_given_the_agents_store(runner, ada):
    (lib := ada.top / "lib").mkdir()
    hide = f'mount --bind {lib} /var/lib; exec "$@"'
    runner.prefix, runner.env = [*ada.exists, "sh", "-c", hide, "sh"], {"SUDO_UID": UID + 1}
    done = runner.run("id", "-u")

    assert (done.stdout, "--store" in done.stderr) == (f"{UID + 1}\n", True)
    assert os.listdir(lib) == []
