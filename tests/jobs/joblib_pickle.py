"""joblib pickles a large vocabulary again for every task, and its worker waits for that and
unpickles it. The fixed twin sends only the words that a task needs. In both, joblib's main thread
polls with time.sleep."""
# ruff: noqa: E402 - its clock starts before the slow imports

import json
import sys
import time

START = time.perf_counter()

from joblib import Parallel, delayed

WHERE = "score_all"


def score(vocabulary):
    began, end = time.monotonic(), time.thread_time() + 0.05
    while time.thread_time() < end:
        sum(vocabulary[f"word{i}"][0] for i in range(100))
    return began, time.monotonic()


def score_all(vocabulary):
    """Returns the time between the first task and the last in which no task was running."""
    end = time.monotonic() + 5.5
    calls = (delayed(score)(vocabulary) for _ in range(1000) if time.monotonic() < end)
    tasks = sorted(Parallel(n_jobs=2, batch_size=1, pre_dispatch="n_jobs")(calls))
    lost, covered = 0.0, tasks[0][0]
    for began, ended in tasks:
        lost += max(0.0, began - covered)
        covered = max(covered, ended)
    return lost


if __name__ == "__main__":
    lost = score_all(
        {f"word{i}": (i, str(i)) for i in range(150_000 if sys.argv[1] == "bad" else 100)}
    )
    print(json.dumps({"wall": time.perf_counter() - START, "lost": lost}))
