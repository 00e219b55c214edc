"""What one process of the benchmark's job does. It crosses to the fork server as JSON."""

from dataclasses import dataclass, field

SHARD_SIZE, SHARD_COUNT = 64 * 1024, 64
ROWS, STEP_S = 512, 0.02  # a step takes about that long on one 2.6 GHz core
LOADERS, REQUESTS_PER_BATCH, CHECKPOINTS = 2, 2, 5
CHECKPOINT_SIZE = 1_900_000  # about


@dataclass
class Job:
    steps: int
    data: str  # a file or device of shards, or the URL of a folder of them
    cpus: list
    procs_files: list = field(default_factory=list)
    network: str | None = None  # the path of a namespace
    etc: dict = field(default_factory=dict)  # name: the file that replaces /etc/name
    rows: int = ROWS
    threads: int = 1
    idle_threads: int = 0
    checkpoint: str | None = None  # the main thread writes and syncs this file
    tracker: list | None = None  # the host and port that acknowledge each step's loss
    read_midway: str | None = None  # a file that a loader reads once
    master: list | None = None  # the host and port to wait for
    rank: int = 0
    world_size: int = 1
    profiled: bool = False  # by torch.profiler, with stacks
    spin: bool = False  # while it waits for the other replicas
