"""Where the checkout and its built programs are."""

import os
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RUNPROBE_BUILD") or CHECKOUT / "build")
RUNPROBE = BUILD / "runprobe"
WORKLOADS = BUILD / "obj/tests/workloads"
