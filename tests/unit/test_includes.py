"""The check of includes that `make lint` runs."""

import pytest

from lint.includes import problems

TABLE = {"model": ["mapping/identity.h"], "rules": ["model"], "mapping": []}
SOUND = {
    "exporter/model/span.h": ["exporter/base/text.h", "mapping/identity.h"],
    "exporter/rules/cost.c": ["exporter/rules/cost.h", "exporter/rules/loop.h"],
    "exporter/rules/loop.h": ["exporter/model/span.h"],
}


@pytest.mark.parametrize(
    ("file", "header", "problem"),
    [
        ("exporter/rules/more.c", "exporter/model/span.h", None),
        ("exporter/model/more.c", "exporter/rules/loop.h", "model may not include exporter/rules"),
        ("exporter/model/more.c", "mapping/pod.h", "model may not include mapping/pod.h"),
        ("exporter/new/more.c", "exporter/base/text.h", "has no folder new"),
        ("exporter/rules/loop.c", "exporter/rules/cost.h", "a circle: exporter/rules/"),
    ],
)
def test_one_more_include(tmp_path, monkeypatch, file, header, problem):
    for name, headers in (SOUND | {file: [header]}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("".join(f'#include "{each}"\n' for each in headers))
    monkeypatch.chdir(tmp_path)
    assert [problem in found for found in problems(TABLE)] == ([True] if problem else [])
