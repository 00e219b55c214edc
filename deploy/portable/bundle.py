#!/usr/bin/python3
"""Usage: bundle.py PROGRAM CONDA VERSION FOLDER DEB...

Fills the new FOLDER with the program, the libraries that it loads from its own folder and from the
prefix CONDA, their licences, an SBOM and checksums. DEBs are the packages inside the program.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

SBOM = Path(__file__).parent.parent / "sbom.py"


def output(*command):
    return subprocess.check_output(command, text=True, env=os.environ | {"LC_ALL": "C"})


def needed(path):
    return re.findall(r"NEEDED +(\S+)", output("objdump", "--private-headers", path))


def libraries_of(program, conda):
    """Their paths by name, apart from glibc's."""
    glibc = {path.name for path in conda.glob("*/sysroot/lib64/*")}
    # The program loads gRPC only when it is chosen.
    grpc = re.search(rb"libgrpc\.so\.\d+", program.read_bytes())[0].decode()
    found, wanted = {}, {grpc, *needed(program)}
    while wanted := wanted - glibc - found.keys():
        name = wanted.pop()
        places = [path for path in (program.parent / name, conda / "lib" / name) if path.exists()]
        if not places:
            sys.exit(f"bundle: no pinned package has {name}")
        found[name] = places[0]
        wanted.update(needed(places[0]))
    return found


def copy(source, target, mode=0o644):
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(source.read_bytes())
    target.chmod(mode)


def add_conda_packages(conda, libraries, licences):
    """Copies the licences of the packages that own these libraries, and yields their records."""
    shipped = {f"lib/{path.resolve().name}" for path in libraries.values()}
    for path in conda.glob("conda-meta/*.json"):
        record = json.loads(path.read_bytes())
        if shipped.isdisjoint(record["files"]):
            continue
        package = Path(record["extracted_package_dir"])
        texts = [
            (text, text.relative_to(top))
            for top in (package / "info/licenses", package / "share/licenses")
            for text in top.rglob("*")
            if text.is_file()
        ]
        if not texts:
            sys.exit(f"bundle: {package} has no licence; remove {conda} to fetch it again")
        for text, name in texts:
            copy(text, licences / record["name"] / name)
        yield path


def add_debian_packages(names, licences, scratch):
    """As add_conda_packages. The records are written in `scratch`."""
    for name in names:
        copy(Path("/usr/share/doc", name, "copyright"), licences / name / "copyright")
        (scratch / name).write_text(output("dpkg-query", "--status", name))
        yield scratch / name


def write_checksums(folder):
    lines = [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder)}\n"
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    ]
    (folder / "SHA256SUMS").write_text("".join(lines))


def main(program, conda, version, folder, *debs):
    program, conda, folder = Path(program), Path(conda), Path(folder)
    os.umask(0o022)
    copy(program, folder / "runprobe", 0o755)
    libraries = libraries_of(program, conda)
    for name, path in libraries.items():
        copy(path, folder / "lib" / name)
        output("strip", "--strip-debug", folder / "lib" / name)
    with tempfile.TemporaryDirectory() as scratch:
        records = [
            *add_conda_packages(conda, libraries, folder / "licenses"),
            *add_debian_packages(debs, folder / "licenses", Path(scratch)),
        ]
        (folder / "sbom.cdx.json").write_text(output(SBOM, version, *records))
    write_checksums(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
