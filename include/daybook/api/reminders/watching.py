"""Between scans: takes in what the application commits, and says when there may be something to send."""

import threading
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from daybook.ledger.database import Connection
from daybook.ledger.reminders.doorbell import Doorbell
from daybook.ledger.reminders.scans import Unscanned
from daybook.ledger.silence import answering_within
from daybook.reminders.scan import Scanner


def watch(conn: Connection, scanner: Scanner, nudge: Callable[[], None], finished: threading.Event) -> None:
    """The scanner's `on_step` is also called after each look that finds nothing."""
    with answering_within(conn) as heard:

        def on_step() -> None:
            heard()
            scanner.on_step()

        _watch(conn, replace(scanner, on_step=on_step), nudge, finished)


def _watch(conn: Connection, scanner: Scanner, nudge: Callable[[], None], finished: threading.Event) -> None:
    bell = Doorbell(conn)
    next_wake: datetime | None = None
    is_due = False

    def on_look(seen: Unscanned) -> None:
        nonlocal next_wake, is_due
        is_due = bool(seen.next_wake and seen.next_wake <= seen.now)
        if is_due or seen.next_wake not in (None, next_wake):
            nudge()
        next_wake = seen.next_wake
        scanner.on_step()

    def on_step() -> None:
        nudge()
        bell.stay_awake()
        scanner.on_step()

    watcher = replace(scanner, on_step=on_step, on_look=on_look)
    while not finished.is_set():
        watcher.top_up(conn)
        bell.wait(finished, is_due)
    bell.leave()
