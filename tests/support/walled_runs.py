"""Made-up runs with a wall account, whose every second is known."""

import json

from support.made_pods import Run

LOOP = "train@train.py:88;<module>@train.py:120"
FETCHING = {
    "class": "network",
    "cause": "remote_wait",
    "phase": "data",
    "stack": f"~__next__@torch/utils/data/dataloader.py:701;{LOOP}",
    "thread": "pt_data_worker",
    "end_stack": "~readinto@socket.py:7;fetch@data.py:41",
    "peer": "10.0.0.7:9000",
}
COMPUTING = {"class": "compute", "stack": "forward@model.py:12;" + LOOP.replace("88", "90")}


def account(rows, **unlisted):
    """The facts of a minute. `rows` is pairs of a row and its seconds; `unlisted` has no row."""
    rows = [row | {"seconds": seconds} for row, seconds in rows]
    classes = dict(unlisted)
    for row in rows:
        classes[row["class"]] = classes.get(row["class"], 0) + row["seconds"]
    assert sum(classes.values()) == 60
    facts = {f"runprobe.wall.{name}_s": float(seconds) for name, seconds in classes.items()}
    return facts | {
        "runprobe.wall.ticks": 3600,
        "runprobe.phase.other_s": 60.0,
        "runprobe.wall.losses": json.dumps([row for row in rows if "cause" in row]),
        "runprobe.wall.rows": json.dumps([row for row in rows if "cause" not in row]),
    }


def fetching_run(store, fetching=FETCHING, minutes=2):
    """Each minute, a loader waits 30 s, the loop computes for 20 s, and 10 s have no stack."""
    run = Run(store)
    facts = account([(fetching, 30), (COMPUTING, 20)], compute=4, unexplained=1, gpu=5)
    run.pod(0, [{"remote_wait": 30}] * minutes, facts=facts)
    return run
