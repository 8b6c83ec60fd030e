"""Sends what is due. The DAG's task and `daybook worker` both run this."""

import gc
import logging
import resource
import sys
from contextlib import suppress

import psycopg
import uvloop

from daybook.common.errors import LeaseLost
from daybook.delivery.dispatcher import Dispatcher, WorkerOptions
from daybook.delivery.recovery import hand_back, new_lease_name
from daybook.delivery.write_back import catching_up
from daybook.ledger.database import cause, is_outage
from daybook.ledger.lease import Lease
from daybook.ledger.silence import answering_within

COUNTED = ("delivered", "retry", "rejected", "unknown", "exhausted")
HAND_BACK_SECONDS = 5

log = logging.getLogger("daybook")


def work(options: WorkerOptions) -> dict[str, int]:
    """Returns how many attempts had each outcome, and how many deliveries were exhausted."""
    _allow_many_sockets()
    # Requests in flight outlive the default threshold, and each collection would walk them all for nothing.
    gc.set_threshold(100_000)
    # The threads that take in new events wait this long for a busy loop, several times for each statement.
    sys.setswitchinterval(0.0005)
    with catching_up(options.database, options.write_backs, options.stop):
        _work_until_done(options)
    return {name: options.counts[name] for name in COUNTED}


def _work_until_done(options: WorkerOptions) -> None:
    while not options.ending:
        try:
            _work_under_one_lease(options)
            break
        except LeaseLost:
            log.warning("This worker's lease ran out. It has dropped its claims, and starts afresh.")
        except psycopg.Error as error:
            if not (options.always_on and is_outage(error)):
                raise
            options.pulse.fail()
            log.warning(f"Waiting for the database: {cause(error)}")
            options.stop.wait(2)


def _work_under_one_lease(options: WorkerOptions) -> None:
    with Lease(options.database, new_lease_name()) as lease:
        try:
            uvloop.run(Dispatcher(options, lease).run())
        finally:
            # If this fails too, the next worker does it.
            with (
                suppress(psycopg.Error, LeaseLost),
                options.database.connect() as conn,
                answering_within(conn, HAND_BACK_SECONDS),
            ):
                hand_back(conn, lease)


def _allow_many_sockets() -> None:
    """At the usual limit of 1,024 files, a hundred slow endpoints would leave no socket for the others."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
