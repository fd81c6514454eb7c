"""A TCP relay that delays and thins a link, or acts as an HTTP proxy.

As a program: python relay.py PORT TARGET_HOST TARGET_PORT DELAY_SECONDS
"""

import math
import queue
import socket
import sys
import threading
import time
from contextlib import suppress


class Relay:
    """It passes everything to `target`, whatever a CONNECT names."""

    def __init__(self, target, port=0, delay=0.0, upload_rate=None, is_proxy=False):
        self.target, self.delay, self.upload_rate = target, delay, upload_rate
        self.is_proxy, self.asked_for, self._sockets = is_proxy, [], []
        self.cut_after = math.inf
        """The link is cut once, when this many more bytes have been relayed."""
        self._listener = socket.create_server(("127.0.0.1", port))
        self.port = self._listener.getsockname()[1]
        _in_background(self._accept)

    def cut(self):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._sockets.append(self._listener)
        self.cut()
        for each in self._sockets:
            each.close()

    def _accept(self):
        while True:
            _in_background(self._connect, self._listener.accept()[0])

    def _connect(self, near):
        self._sockets.append(near)
        if self.is_proxy:
            self.asked_for.append(near.recv(4096).decode().split()[:2])
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        try:
            far = socket.create_connection(self.target)
        except OSError:
            near.close()
            raise
        self._sockets.append(far)
        for source, sink, rate in ((near, far, self.upload_rate), (far, near, None)):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            pieces = queue.Queue(256)
            _in_background(self._receive, source, pieces)
            _in_background(self._send, sink, pieces, rate)

    def _receive(self, source, pieces):
        with suppress(OSError):
            while piece := source.recv(2**14):
                pieces.put((time.monotonic() + self.delay, piece))
        pieces.put(None)

    def _send(self, sink, pieces, rate):
        for due, piece in iter(pieces.get, None):
            time.sleep(max(0, due - time.monotonic()) + (len(piece) / rate if rate else 0))
            sink.sendall(piece)
            self.cut_after -= len(piece)
            if self.cut_after < 0:
                self.cut_after = math.inf
                self.cut()
        sink.shutdown(socket.SHUT_WR)


def _in_background(function, *arguments):
    def quietly():
        with suppress(OSError):
            function(*arguments)

    threading.Thread(target=quietly, daemon=True).start()


if __name__ == "__main__":
    port, host, target_port, delay = sys.argv[1:]
    Relay((host, int(target_port)), int(port), float(delay))
    threading.Event().wait()
