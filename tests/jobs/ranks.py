"""Data-parallel training on gloo, in which one rank can be at fault. Each rank times itself.

Usage: ranks.py LAUNCHER FAULT RANKS LATE_RANK FOLDER. A step's work on the device is a sleep in the
stand-in libcuda, so that any number of ranks fits two CPUs.
"""

import ctypes
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist
from stopwatch import spend_cpu

LAUNCHER, FAULT, RANKS, LATE_RANK, FOLDER = sys.argv[1:]
RANKS, LATE_RANK = int(RANKS), int(LATE_RANK)
STEPS = int(os.environ.get("STEPS", 80))
DEVICE_US, EXTRA_S = 30_000, 0.04
cuda = ctypes.CDLL(os.environ["STAND_IN_CUDA"])


def augment():
    spend_cpu(EXTRA_S)


def back_off():
    time.sleep(EXTRA_S)


def decode():
    spend_cpu(EXTRA_S + DEVICE_US / 1e6)


def wait_for_lock():
    threading.Event().wait()


def crash():
    os.kill(os.getpid(), signal.SIGSEGV)


def leave():
    """Its child keeps its sockets open, as a loader's worker does."""
    if os.fork():
        os._exit(0)
    time.sleep(600)


class Batches(torch.utils.data.Dataset):
    def __init__(self, is_slow):
        self.is_slow = is_slow

    def __len__(self):
        return STEPS

    def __getitem__(self, index):
        if self.is_slow:
            decode()
        return torch.full((8, 16), float(index))


def batches_of(rank):
    is_slow = FAULT == "decode" and rank == LATE_RANK
    workers = int(FAULT == "decode")
    context = "fork" if workers else None
    return torch.utils.data.DataLoader(
        Batches(is_slow), None, num_workers=workers, multiprocessing_context=context
    )


def work(rank, step):
    if rank == LATE_RANK and FAULT in ("augment", "back_off"):
        globals()[FAULT]()
    if rank == LATE_RANK and FAULT in ("wait_for_lock", "crash", "leave") and step == STEPS // 2:
        print("fault", flush=True)
        globals()[FAULT]()
    spend_cpu(0.002)
    cuda.sleep_for(DEVICE_US)


class Stopwatch:
    """The time from a step's own work being done to the end of its exchange."""

    def __init__(self, rank):
        self.rank, self.waited, self.began = rank, 0.0, 0.0

    def __enter__(self):
        self.began = time.perf_counter()

    def __exit__(self, *_):
        self.waited += time.perf_counter() - self.began

    def save(self):
        Path(FOLDER, f"{self.rank}.json").write_text(json.dumps(self.waited))


def train(rank, model=None, backward=torch.Tensor.backward):
    """With a model, the exchange is inside DistributedDataParallel's backward pass."""
    waiting = Stopwatch(rank)
    for step, batch in enumerate(batches_of(rank)):
        loss = model(batch).sum() if model else None
        work(rank, step)
        with waiting:
            if model:
                backward(loss)
            else:
                dist.all_reduce(batch)
    waiting.save()
    dist.barrier()
    dist.destroy_process_group()


def join(rank):
    if FAULT == "late_start" and rank == LATE_RANK:
        __import__("slow_module")
    dist.init_process_group("gloo", rank=rank, world_size=RANKS)


def plain(rank):
    join(rank)
    train(rank)


def with_ddp():
    join(int(os.environ["RANK"]))
    train(dist.get_rank(), torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 4)))


def with_accelerate():
    from accelerate import Accelerator  # noqa: PLC0415

    accelerator = Accelerator(cpu=True)
    model = accelerator.prepare(torch.nn.Linear(16, 4))
    train(accelerator.process_index, model, accelerator.backward)


def with_lightning():
    import lightning  # noqa: PLC0415

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(16, 4)

        def train_dataloader(self):
            self.waiting = Stopwatch(self.global_rank)
            return batches_of(self.global_rank)

        def training_step(self, batch, step):
            work(self.global_rank, step)
            return self.layer(batch).sum()

        def backward(self, loss):
            with self.waiting:
                loss.backward()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.0)

    model = Model()
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(
        accelerator="cpu",
        devices=RANKS,
        strategy="ddp",
        max_epochs=1,
        use_distributed_sampler=False,
        **quiet,
    ).fit(model)
    model.waiting.save()


LAUNCHERS = {
    "torchrun": with_ddp,
    "accelerate": with_accelerate,
    "lightning": with_lightning,
    "spawn": lambda: torch.multiprocessing.spawn(plain, nprocs=RANKS),
    "mpirun": lambda: plain(int(os.environ["OMPI_COMM_WORLD_RANK"])),
    "srun": lambda: plain(int(os.environ["SLURM_PROCID"])),
    "pods": lambda: plain(int(os.environ["RANK"])),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    LAUNCHERS[LAUNCHER]()
