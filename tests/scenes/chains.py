"""A loop that waits for a worker through one kind of channel, while that worker sleeps.

A decoy computes half of the time and wakes nobody, so a guess at the waker would name it.
"""

import fcntl
import multiprocessing
import os
import queue
import select
import socket
import tempfile
import threading
import time

from stage import compute, play, stopwatch, timed

STEPS, NAP_S = 12, 0.1


def nap():
    time.sleep(NAP_S)


def decoy():
    while True:
        compute(0.005)
        time.sleep(0.005)


def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    return child


def take_turns(ask, receive):
    in_child(decoy)
    for _ in range(STEPS):
        compute(0.02)
        with stopwatch():
            ask()
            receive()


def over(ours, theirs, wait=lambda: None):
    def serve():
        while theirs.recv(1):
            nap()
            theirs.send(b"r")

    in_child(serve)
    take_turns(lambda: ours.send(b"?"), lambda: (wait(), ours.recv(1)))


def unix_socket():
    over(*socket.socketpair())


def loopback():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ours = socket.create_connection(listener.getsockname())
        theirs = listener.accept()[0]
    over(ours, theirs)


def epoll():
    ours, theirs = socket.socketpair()
    poller = select.epoll()
    poller.register(ours, select.EPOLLIN)
    over(ours, theirs, poller.poll)


def pipe():
    (asked, ask), (answered, answer) = os.pipe(), os.pipe()

    def serve():
        while os.read(asked, 1):
            nap()
            os.write(answer, b"r")

    in_child(serve)
    take_turns(lambda: os.write(ask, b"?"), lambda: os.read(answered, 1))


def through_queues(requests, replies, start, timeout=None):
    def serve():
        while requests.get():
            nap()
            replies.put("reply")

    def receive():
        while True:
            try:
                return replies.get(timeout=timeout)
            except queue.Empty:
                continue

    start(serve)
    take_turns(lambda: requests.put("request"), receive)


def in_thread(work):
    threading.Thread(target=work, daemon=True).start()


def futex():
    through_queues(queue.Queue(), queue.Queue(), in_thread)


def retried_futex():
    """The last try is so short that it seldom covers a tick."""
    through_queues(queue.Queue(), queue.Queue(), in_thread, timeout=0.0325)


def feeder():
    through_queues(multiprocessing.Queue(), multiprocessing.Queue(), in_child)


def waitpid():
    def ask():
        if os.fork() == 0:
            nap()
            os._exit(0)

    take_turns(ask, os.wait)
    timed["lost"] = STEPS * NAP_S  # without the forks and exits


def file_lock():
    ours, theirs = socket.socketpair()
    with tempfile.NamedTemporaryFile() as file:

        def hold():
            with open(file.name) as own:
                while theirs.recv(1):
                    fcntl.flock(own, fcntl.LOCK_EX)
                    theirs.send(b"!")
                    nap()
                    fcntl.flock(own, fcntl.LOCK_UN)

        in_child(hold)
        take_turns(
            lambda: (ours.send(b"?"), ours.recv(1)),
            lambda: (fcntl.flock(file, fcntl.LOCK_EX), fcntl.flock(file, fcntl.LOCK_UN)),
        )


play(globals())
