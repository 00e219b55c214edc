"""Two small writes and then a read: the second write waits for a delayed ACK.
The fixed twin sets TCP_NODELAY."""

import json
import socket
import sys
import time

WHERE = "send_request"
NEEDS_SERVER = True


def step(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(i * i for i in range(5000))


def serve(port):
    listener = socket.create_server(("127.0.0.1", port))
    while True:
        peer, _ = listener.accept()
        with peer:
            while len(peer.recv(8, socket.MSG_WAITALL)) == 8:
                peer.sendall(b"ok")


def send_request(peer):
    peer.sendall(b"head")
    peer.sendall(b"body")
    peer.recv(2)


def run(bad, port):
    lost = 0.0
    with socket.create_connection(("127.0.0.1", port)) as peer:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, not bad)
        for _ in range(80):
            step(0.04)
            began = time.perf_counter()
            send_request(peer)
            lost += time.perf_counter() - began
    return lost


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        sys.exit(serve(int(sys.argv[2])))
    start = time.perf_counter()
    lost = run(sys.argv[1] == "bad", int(sys.argv[2]))
    print(json.dumps({"wall": time.perf_counter() - start, "lost": lost}))
