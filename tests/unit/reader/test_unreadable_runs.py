"""A run that is there, and cannot be read, is never called missing."""

import pytest

from support.agent import runprobe
from support.served_runs import public_folder, serving, store_run

RUN, OTHER = "a" * 32, "b" * 32
SCHEMA = '"runprobe.schema", "value": {"intValue": %d}'
SPOILERS = {
    "recorded by a newer runprobe (schema 2": lambda text: text.replace(SCHEMA % 1, SCHEMA % 2),
    "damaged": lambda text: text[:300],
}


@pytest.mark.parametrize("words", SPOILERS)
def test_the_cause_is_named(words):
    with public_folder() as folder:
        store = folder / "store"
        for run in (RUN, OTHER):
            store_run(store, run, "train")
        file = store / f"run-{RUN}.jsonl"
        file.write_text(SPOILERS[words](file.read_text()))

        done = runprobe("report", RUN, "--store", store)
        assert (done.returncode, words in done.stderr, "no run" in done.stderr) == (1, True, False)
        listed = runprobe("runs", "--store", store)
        assert OTHER in listed.stdout and RUN in listed.stderr and words in listed.stderr
        with serving(folder, "--store", store) as server:
            reply = server.get(f"/api/runs/{RUN}")
            assert (reply.status, words in reply.text) == (422, True)


def test_damage_does_not_give_away_another_namespaces_run():
    with public_folder() as folder:
        store_run(folder / "store", RUN, "train", "theirs")
        with (folder / "store" / f"run-{RUN}.jsonl").open("a") as file:
            file.write('{"resourceSp')
        with serving(folder, "--store", folder / "store", "--namespace", "ours") as server:
            assert server.get(f"/runs/{RUN}").status == 404
