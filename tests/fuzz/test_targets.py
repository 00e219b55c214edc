"""A short, seeded run of each libFuzzer target."""

import subprocess

import pytest

from support.paths import BUILD, CHECKOUT

SOURCES = sorted(CHECKOUT.glob("tests/fuzz/*/*.c"))
RUNS = 20000


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_fuzz(source, tmp_path):
    program = BUILD / "fuzz" / source.relative_to(CHECKOUT).with_suffix("")
    seeds = [folder for folder in [source.with_suffix(".seeds")] if folder.exists()]
    command = [program, "-seed=1", f"-runs={RUNS}", "-close_fd_mask=3", tmp_path, *seeds]
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=600
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert f"Done {RUNS} runs" in done.stderr
