"""A release's store still opens whole, and what its docs show still works."""

import json
import re

from support.agent import report, runprobe
from support.paths import RUNPROBE
from support.releases import each_release
from support.served_runs import public_folder, serving

# Wording and estimates may improve, so only their keys and types are held.
CONCLUSIONS = {"verdict", "findings", "coverage", "not_measured", "timeline", "main_thread"}
CONCLUSIONS |= {"costs", "lost_s", "straggler_s"}


def differences(old, new, path="", exact=True):
    """Where `new` lacks something of `old`. It may have more."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key not in new:
                yield f"{path}/{key} is gone"
            else:
                held = exact and key not in CONCLUSIONS
                yield from differences(value, new[key], f"{path}/{key}", held)
    elif isinstance(old, list) and isinstance(new, list) and (len(old) == len(new) or not exact):
        for i, pair in enumerate(zip(old, new, strict=False)):
            yield from differences(*pair, f"{path}/{i}", exact)
    elif old != new if exact else None not in (old, new) and type(old) is not type(new):
        yield f"{path} was {old!r}, and is {new!r}"


@each_release
def test_its_runs_are_listed_and_reported_as_they_were(release):
    store = release.folder / "store"
    listed = json.loads(runprobe("runs", "--store", store, "--format", "json").stdout)
    was = release.read("runs.json")
    # Its list, unlike its reports, missed the slices of a run that had not ended.
    for run in was["runs"]:
        whole = release.read(f"reports/{run['id']}.json")["run"]
        run |= {key: whole[key] for key in ("end", "duration_s")}
    assert list(differences(was, listed)) == []
    for run_id in release.run_ids:
        old, new = release.read(f"reports/{run_id}.json"), report(run_id, store)
        assert list(differences(old, new)) == []
        assert [f["kind"] for f in new["findings"]] == [f["kind"] for f in old["findings"]]
        for form in ("text", "html"):
            assert run_id in runprobe("report", run_id, "--store", store, "--format", form).stdout


@each_release
def test_its_flags_are_taken(release):
    for command, flags in release.interface["flags"].items():
        offered = re.findall(r"^  (--[\w-]+)", runprobe(command, "--help").stdout, re.M)
        assert set(flags.split()) <= set(offered), command


@each_release
def test_its_config_keys_are_taken(release):
    done = runprobe("check", "--config-only", "--config", release.folder / "config.yaml")
    assert (done.returncode, done.stderr) == (0, "")


@each_release
def test_its_variables_are_read(release):
    """A value that no setting takes is refused by name. A token is not judged before its use."""
    for name in release.interface["variables"]:
        if name.endswith("_TOKEN"):
            assert f"{name}\0".encode() in RUNPROBE.read_bytes()
        else:
            assert name in runprobe("check", "--config-only", env={name: "?" * 5000}).stderr


@each_release
def test_its_routes_are_served(release):
    with public_folder() as folder:
        release.copy_store(folder / "store")
        with serving(folder, "--store", folder / "store") as server:
            for route in release.interface["routes"]["serve"]:
                assert server.get(route.replace("RUN", release.run_ids[0])).status == 200, route
