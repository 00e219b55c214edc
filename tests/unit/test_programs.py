"""Runs each cmocka program, built with ASan and UBSan."""

import re
import subprocess

import pytest

from support.paths import BUILD, CHECKOUT

PROGRAMS = sorted(
    path.relative_to(CHECKOUT).with_suffix("") for path in CHECKOUT.glob("tests/unit/*/test_*.c")
)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_cmocka(program):
    done = subprocess.run(
        [BUILD / "san" / program],
        cwd=CHECKOUT,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
    )
    output = done.stdout + done.stderr
    assert done.returncode == 0, output
    assert re.search(r"PASSED  \] [1-9]", output) and "SKIPPED" not in output, output
