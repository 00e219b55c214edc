"""Runs the tests of the sender's lanes and of the pod watch again, under ThreadSanitizer."""

import os
import re
import subprocess
import sys

import pytest

from support.paths import BUILD, CHECKOUT


# Not gRPC: the sanitizer cannot see the locks inside that library.
@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        ("export/test_retry.py export/test_replay.py", "not grpc and not outage and not delay"),
        ("export/test_metrics.py", "not grpc"),
        ("mapping/test_pod_watch.py", "follows or lost_version or slow_reader or hangs"),
    ],
    ids=["spans", "metrics", "pod watch"],
)
def test_no_data_race(files, chosen):
    env = os.environ | {"RUNPROBE_BUILD": str(BUILD / "tsan"), "TSAN_OPTIONS": "halt_on_error=1"}
    env.pop("RUNPROBE_TEST_COUNTS", None)
    # The sanitizer's layout does not allow for the wide address randomisation of newer kernels.
    command = ["setarch", "-R", sys.executable, "-B", "-m", "pytest", "-c", "../pytest.ini", "-x"]
    done = subprocess.run(
        [*command, "-k", chosen, *files.split()],
        cwd=CHECKOUT / "tests/unit",
        env=env,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"^[1-9]\d* passed, 0 failed", done.stdout, re.M)
