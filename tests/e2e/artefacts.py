"""What holds for everything that is shipped."""

import json
import os
import subprocess
from pathlib import Path

from support.paths import BUILD, CHECKOUT

# Another user, in another place and time.
ELSEWHERE = {"umask": 0o077, "env": {"TZ": "Asia/Tokyo", "LC_ALL": "C.UTF-8"}}


def make(folder, *arguments, env=None, **options):
    """Apart from the make that runs the tests."""
    makes = ("MAKE", "MFLAGS")
    env = {k: v for k, v in os.environ.items() if not k.startswith(makes)} | (env or {})
    command = ["make", "-s", "-C", folder, *arguments]
    return subprocess.check_output(command, env=env, text=True, **options)


def make_here(*arguments, **options):
    return make(CHECKOUT, f"BUILD={os.path.relpath(BUILD, CHECKOUT)}", *arguments, **options)


def with_build_paths(*files):
    """Those of the files that name a folder of this machine."""
    folders = [os.fsencode(top) for top in (CHECKOUT, BUILD, Path.home() / ".local")]
    contents = ((file, file.read_bytes()) for file in files if file.is_file())
    return [file for file, content in contents if any(top in content for top in folders)]


def checked_by(checksums):
    """The names in a file of checksums, which must all be right."""
    check = ["sha256sum", "--check", "--strict", "--quiet", checksums.name]
    subprocess.run(check, cwd=checksums.parent, check=True)
    return {line.split(None, 1)[1] for line in checksums.read_text().splitlines()}


def versions_in(sbom):
    document = json.loads(sbom.read_text())
    assert document["bomFormat"] == "CycloneDX"
    assert document["metadata"]["component"]["name"] == "runprobe"
    return {each["name"]: each["version"] for each in document["components"]}
