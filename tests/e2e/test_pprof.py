"""`--format pprof`, read by Go's pprof."""

import re
import subprocess

import pytest

from support.agent import clean_environment
from support.paths import BUILD, RUNPROBE
from support.walled_runs import fetching_run


@pytest.fixture(scope="module")
def pprof(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    command = [RUNPROBE, "report", fetching_run(store).id, "--store", store, "--format", "pprof"]
    profile = tmp_path_factory.mktemp("out") / "profile.pb.gz"
    profile.write_bytes(subprocess.check_output(command, env=clean_environment()))
    assert profile.read_bytes().startswith(b"\x1f\x8b")

    def read(*flags):
        command = [BUILD / "backends/bin/pprof", "-unit=s", *flags, profile]
        done = subprocess.run(command, capture_output=True, text=True, env={"TZ": "UTC"})
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return read


def top(text):
    """Each name's own seconds, and those with what it called."""
    rows = re.findall(r"^ *([\d.]+)s? +\S+% +\S+% +([\d.]+)s +\S+% +(.+)$", text, re.M)
    return {name: (float(flat), float(cumulative)) for flat, cumulative, name in rows}


def test_the_top_lines_add_up_to_the_run(pprof):
    text = pprof("-top", "-lines")
    lines = top(text)

    assert "Type: wall" in text and "Time: 2030-03-17 17:47:00 UTC" in text
    assert "Duration: 120s, Total samples = 120s" in text
    assert lines["fetch data.py:41"] == (0, 60)
    assert lines["[network 10.0.0.7:9000]"] == (60, 60)
    assert lines["forward model.py:12"] == (40, 40)
    assert lines["<module> train.py:120"] == (0, 100)
    assert lines["[no stack]"] == (0, 20)


def test_a_stack_is_innermost_first(pprof):
    text = pprof("-traces", "-focus=fetch")
    order = ["readinto", "fetch", "[thread pt_data_worker]", "__next__", "train", "<module>"]

    assert sorted(order, key=text.rindex) == order


def test_labels_choose_a_class_or_a_phase(pprof):
    assert top(pprof("-top", "-tagfocus=class=compute"))["train"] == (0, 40)
    assert top(pprof("-top", "-tagfocus=phase=data"))["train"] == (0, 60)
