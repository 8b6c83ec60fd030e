"""A proxy that has lost its server still acknowledges each packet, so TCP's own limits never end the wait."""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic

import psycopg

from daybook.ledger.database import AsyncConnection, Connection

SILENCE_SECONDS = 30
"""For a worker's own statements, each of which takes a moment."""
_CANCEL_SECONDS = 1


def hang_up(conn: Connection | AsyncConnection) -> None:
    """Whoever waits for this connection gets an OperationalError."""
    with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(conn.fileno())) as line:
        line.shutdown(socket.SHUT_RDWR)


@contextmanager
def answering_within(conn: Connection, seconds: float | None = None) -> Iterator[Callable[[], None]]:
    """Hangs up where the block takes longer. It yields a function that starts the time afresh."""
    limit = seconds or SILENCE_SECONDS
    heard_at, ended, gave_up = monotonic(), threading.Event(), threading.Event()

    def heard() -> None:
        nonlocal heard_at
        heard_at = monotonic()

    def watch() -> None:
        while not ended.wait(heard_at + limit - monotonic()):
            if monotonic() >= heard_at + limit:
                gave_up.set()
                # A session that waits for a lock would not notice, and each further try would leave another.
                with suppress(psycopg.Error):
                    conn.cancel_safe(timeout=_CANCEL_SECONDS)
                hang_up(conn)
                return

    watcher = threading.Thread(target=watch, name="silence", daemon=True)
    watcher.start()
    try:
        yield heard
    except psycopg.OperationalError:
        if gave_up.is_set():
            raise psycopg.OperationalError(f"no answer for {limit:g} seconds") from None
        raise
    finally:
        ended.set()
        watcher.join()
