"""Loops of many shapes. Each notes when its steps began, and prints those times."""

import itertools
import json
import multiprocessing
import random
import sys
import threading
import time

from stage import compute

STEPS, STEP_S = 40, 0.06
began = []


def work(seconds=STEP_S):
    began.append(time.monotonic())
    compute(seconds)


def one_call():
    for _ in range(STEPS):
        work()


def sleeps():
    while len(began) < STEPS:
        now = time.monotonic()
        began.append(now)
        time.sleep(STEP_S)


def spins_in_place():
    for _ in range(STEPS):
        began.append(time.monotonic())
        while time.monotonic() < began[-1] + STEP_S:
            pass


def batches(count):
    for batch in range(count):
        began.append(time.monotonic())
        for _ in range(8):
            compute(0.005)
        yield batch


def from_a_generator():
    for _ in batches(STEPS):
        compute(0.02)


def produce(queue):
    for batch in itertools.count():
        compute(STEP_S)
        queue.put(batch)


def from_a_worker():
    queue = multiprocessing.get_context("fork").Queue(2)
    multiprocessing.get_context("fork").Process(target=produce, args=(queue,), daemon=True).start()
    for _ in iter(queue.get, STEPS):
        work(0.02)


def epoch():
    for _ in range(7):
        work()


def epochs():
    for _ in range(7):
        epoch()
        time.sleep(0.03)


def trains_then_validates():
    for _ in range(2):
        for _batch in (batch for batch in range(25)):
            work(0.03)
            compute(0.03)
        for _batch in (batch for batch in range(15)):
            compute(0.02)


def in_a_thread():
    thread = threading.Thread(target=one_call)
    thread.start()
    thread.join()


def uneven():
    choose = random.Random(1)
    for _ in range(STEPS):
        work(choose.uniform(0.05, 0.12))


def slows_down():
    for step in range(70):
        work()
        time.sleep(0.06 * (step >= 45))


def no_period():
    began.append(time.monotonic())
    compute(2)


if __name__ == "__main__":
    time.sleep(0.5)
    if sys.argv[1] == "in_the_module":
        for _step in range(STEPS):
            work()
    else:
        globals()[sys.argv[1]]()
    print(json.dumps(began))
