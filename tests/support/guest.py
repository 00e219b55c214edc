"""The kernel of the QEMU guest that this runs in, or None on the host."""

import os

GUEST = os.environ.get("RUNPROBE_TEST_GUEST")
