#!/usr/bin/python3
"""Usage: sbom.py VERSION RECORD...

Prints the CycloneDX SBOM of runprobe with these packages. A RECORD is a file of conda-meta, or what
`dpkg-query --status` prints. The SBOM has no date or serial number, so that it is reproducible.
"""

import email
import json
import platform
import sys
from pathlib import Path
from urllib.parse import quote, urlencode


def library(kind, name, version, **qualifiers):
    purl = f"pkg:{kind}/{quote(name)}@{quote(version)}?{urlencode(sorted(qualifiers.items()))}"
    return {"type": "library", "bom-ref": purl, "name": name, "version": version, "purl": purl}


def conda_component(record):
    where = {"build": record["build"], "channel": "conda-forge", "subdir": record["subdir"]}
    return library("conda", record["name"], record["version"], **where) | {
        "licenses": [{"license": {"name": record["license"]}}],
        "hashes": [{"alg": "SHA-256", "content": record["sha256"]}],
    }


def debian_component(record):
    system = platform.freedesktop_os_release()
    # Advisories go by the release and the source package.
    where = {
        "arch": record["Architecture"],
        "distro": f"{system['ID']}-{system.get('VERSION_ID', 'unstable')}",
        "upstream": record.get("Source", record["Package"]).split()[0],
    }
    return library(f"deb/{system['ID']}", record["Package"], record["Version"], **where)


def component(path):
    if path.suffix == ".json":
        return conda_component(json.loads(path.read_bytes()))
    return debian_component(email.message_from_bytes(path.read_bytes()))


def main(version, *records):
    program = {"type": "application", "bom-ref": "runprobe", "name": "runprobe", "version": version}
    components = sorted((component(Path(each)) for each in records), key=lambda each: each["purl"])
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {"component": program},
        "components": components,
        "dependencies": [{"ref": "runprobe", "dependsOn": [each["purl"] for each in components]}],
    }
    print(json.dumps(document, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
