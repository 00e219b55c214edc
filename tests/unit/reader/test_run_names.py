"""RUN as a name."""

import os

from support.agent import report
from support.made_runs import MadeRun, write_store


def test_the_newest_run_of_a_name_is_found_behind_a_night_of_cron_jobs(tmp_path):
    older, newer = (MadeRun(name="bert", hours_ago=hours) for hours in (9, 8))
    for run in (newer, older):
        write_store(tmp_path, run.windows())
    for file in tmp_path.iterdir():
        os.utime(file, (1, 1))
    for _ in range(300):
        write_store(tmp_path, MadeRun(name="backup", pods=1, minutes=1).windows())
    assert report("bert", tmp_path)["run"]["id"] == newer.id
    assert report(older.id, tmp_path)["run"]["id"] == older.id
