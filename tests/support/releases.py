"""What earlier releases stored and promised: see tests/data/releases."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.paths import CHECKOUT


@dataclass(frozen=True)
class Release:
    folder: Path

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    @property
    def interface(self):
        return self.read("interface.json")

    @property
    def run_ids(self):
        return sorted(run["id"] for run in self.read("runs.json")["runs"])

    def copy_store(self, path):
        """With the modes that the release gave it."""
        shutil.copytree(self.folder / "store", path, dirs_exist_ok=True)
        path.chmod(0o755)
        for file in path.iterdir():
            file.chmod(0o600 if file.name.startswith(".") else 0o644)
        return path


RELEASES = [Release(path) for path in sorted(CHECKOUT.glob("tests/data/releases/*/"))]
RELEASES = [release for release in RELEASES if release.folder.is_dir()]
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.folder.name)
