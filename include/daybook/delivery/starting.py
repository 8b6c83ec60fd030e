"""A worker that stays on may start before its database does."""

import logging
import re
import threading
from collections.abc import Callable

import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.pq import PGconn, Ping

from daybook.ledger.database import Database, cause, is_outage

RETRY_SECONDS = 2
_READ_ONLY = re.compile("session is read-only|server is in hot standby mode")

log = logging.getLogger("daybook")


def once_reachable(database: Database, prepare: Callable[[], None], stop: threading.Event) -> bool:
    """Runs `prepare` as soon as the server is up. False where the worker was stopped first."""
    was_up = False
    while not stop.is_set():
        try:
            prepare()
            return True
        except psycopg.Error as error:
            # A wrong password or database name reads like an outage, but the server is up before and after.
            is_up = not _is_read_only(error) and _is_up(database)
            if not is_outage(error) or (is_up and was_up):
                raise
            if not (was_up := is_up):
                log.warning(f"Waiting for the database: {cause(error)}")
                stop.wait(RETRY_SECONDS)
    return False


def _is_up(database: Database) -> bool:
    answer = PGconn.ping(make_conninfo(database.dsn, connect_timeout=5).encode())
    return answer not in (Ping.NO_RESPONSE, Ping.REJECT)


def _is_read_only(error: psycopg.Error) -> bool:
    """The words are libpq's, where the address has target_session_attrs."""
    return isinstance(error, psycopg.errors.ReadOnlySqlTransaction) or bool(_READ_ONLY.search(str(error)))
