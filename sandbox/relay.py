"""A TCP relay on loopback, as a load balancer in front of a database. It can go quiet without closing."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from sandbox.process import LOOPBACK


class Relay(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target_port: int) -> None:
        super().__init__((LOOPBACK, 0), _Line)
        self.port = self.server_address[1]
        self.target_port = target_port
        """For the connections that are yet to be made."""
        self.silences = 0

    def go_quiet(self) -> None:
        """The connections that are open drop whatever they get from now on. New ones work."""
        self.silences += 1


class _Line(BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        silences = self.server.silences
        with suppress(OSError), socket.create_connection((LOOPBACK, self.server.target_port)) as target:
            other = {self.request: target, target: self.request}
            for each in other:
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while True:
                for ready in select.select(list(other), [], [])[0]:
                    if not (data := ready.recv(65536)):
                        return
                    if silences == self.server.silences:
                        other[ready].sendall(data)


@contextmanager
def relay(target_port: int) -> Iterator[Relay]:
    with Relay(target_port) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
