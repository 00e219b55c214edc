"""A TLS server of just enough HTTP/2, whose first connection falls silent but stays open."""

import contextlib
import itertools
import socket
import threading

DATA, HEADERS, SETTINGS, END_STREAM, END_HEADERS, ACK = 0, 1, 4, 1, 4, 1
STATUS_200 = b"\x88"


def frame(kind, flags, stream, body=b""):
    return len(body).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + body


class SilentH2:
    """`requests` has the number of the connection that each came on."""

    def __init__(self, certs):
        self._tls = certs.server_context()
        self._tls.set_alpn_protocols(["h2"])
        self._door = socket.create_server(("127.0.0.1", 0))
        self.url, self.requests = f"https://127.0.0.1:{self._door.getsockname()[1]}", []
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._door.shutdown(socket.SHUT_RDWR)
        self._door.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            for number in itertools.count():
                arguments = (number, self._door.accept()[0])
                threading.Thread(target=self._serve, args=arguments, daemon=True).start()

    def _serve(self, number, plain):
        with contextlib.suppress(OSError), self._tls.wrap_socket(plain, server_side=True) as peer:
            stream = peer.makefile("rb")
            assert stream.read(24).startswith(b"PRI * HTTP/2.0")
            peer.sendall(frame(SETTINGS, 0, 0) + frame(SETTINGS, ACK, 0))
            while head := stream.read(9):
                stream.read(int.from_bytes(head[:3], "big"))
                if head[3] not in (DATA, HEADERS) or not head[4] & END_STREAM:
                    continue
                self.requests.append(number)
                if number > 0 or len(self.requests) == 1:
                    stream_id = int.from_bytes(head[5:], "big")
                    peer.sendall(frame(HEADERS, END_STREAM | END_HEADERS, stream_id, STATUS_200))
