"""The GPUs that the stand-in for NVML tells of."""

import dataclasses

from support.scenes import LIBCUDA

POWER_CAP, TOO_HOT = 0x4, 0x40
LOST = -1
GIB = 2**30


@dataclasses.dataclass
class Gpu:
    uuid: str
    parent: int = -1  # of a MIG slice, its GPU's place in the list
    busy: int = 0
    reasons: int = 0
    clock: int = 2000
    ecc_errors: int = 0
    xid: int = 0
    pid: int = 0
    other_pid: int = 0
    memory: int = GIB


class Gpus:
    def __init__(self, directory, *gpus):
        self._file, self.all = directory / "gpus", gpus
        self.env = {"LD_LIBRARY_PATH": LIBCUDA.parent, "STAND_IN_NVML": self._file}
        self.show(self.all)

    def show(self, gpus):
        """With none, every call hangs."""
        draft = self._file.with_suffix(".new")
        draft.write_text("".join(" ".join(map(str, dataclasses.astuple(g))) + "\n" for g in gpus))
        draft.replace(self._file)

    def set(self, index, **values):
        vars(self.all[index]).update(values)
        self.show(self.all)

    @property
    def is_open(self):
        state = self._file.with_suffix(".state")
        return state.exists() and state.read_text() == "open"
