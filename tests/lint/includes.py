"""includes.py FOLDER=ALLOWED,... : checks each include against that table, and looks for circles.

A module is a .c file with its header. Run from the top of a tree.
"""

import graphlib
import re
import sys
from pathlib import Path

INCLUDE = re.compile(r'^#include "(.+)"', re.M)


def folder_of(path):
    parts = Path(path).parts
    return parts[1] if parts[0] == "exporter" else parts[0]


def problems(table):
    uses = {}
    for path in sorted([*Path("exporter").rglob("*.[ch]"), *Path("mapping").glob("*.[ch]")]):
        folder, module = folder_of(path), str(path.with_suffix(""))
        if folder not in table:
            yield f"{path}: the Makefile's table has no folder {folder}"
            continue
        for header in INCLUDE.findall(path.read_text()):
            if not {folder_of(header), header} & {folder, "base", *table[folder]}:
                yield f"{path}: {folder} may not include {header}"
            uses.setdefault(module, set()).update({header.removesuffix(".h")} - {module})
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as circle:
        yield "a circle: " + " > ".join(reversed(circle.args[1]))


if __name__ == "__main__":
    rows = (argument.split("=") for argument in sys.argv[1:])
    sys.exit("\n".join(problems({folder: row.split(",") for folder, row in rows})) or None)
