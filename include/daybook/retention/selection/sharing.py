"""Other databases whose files name a store that overlaps ours."""

import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import timedelta

import psycopg

from daybook.common.errors import DaybookError, Refused
from daybook.common.naming import addressed
from daybook.ledger.database import Connection, OtherFile, described, is_contention, transaction
from daybook.ledger.database_identity import is_confirmed
from daybook.ledger.retention import holds, sharers
from daybook.ledger.upgrade import has_ledger
from daybook.retention.policy.versions import PolicySet
from daybook.retention.transactions import SETTINGS, reading
from daybook.stores import overlap

# A row that a policy hides from this role may name an object too.
_ALL_ROWS = "set local row_security = off;"
# The longest that a frozen worker of ours can hold up a decision there.
_IDLE_LIMIT = timedelta(minutes=2)


class Sharer:
    """One such database. Each thread gets a connection of its own to it."""

    def __init__(self, file: OtherFile, store: str) -> None:
        self.name, self._label, self.store = file.name, file.label, store
        self._local, self._opened = threading.local(), list[Connection]()
        weakref.finalize(self, _close, self._opened)
        with self._explained():
            rules, timezone = file.rules()
            # A connection that leads to some other file's ledger shows nothing of this one's rows.
            self._database = replace(file.database(), name=file.name)
        with self.reading() as conn:
            stored = PolicySet.in_force(conn) if has_ledger(conn) else PolicySet({}, [], has_ledger=False)
            if stored.has_ledger and not is_confirmed(conn):
                raise Refused(
                    "it may be a copy, which lacks the newer rows. Point its connection at the original. "
                    "If it has replaced the original, run `daybook confirm-database`."
                )
        self.policies = stored.as_if_applied(rules, timezone)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._explained():
            conn = self._connection()
            in_a_batch = conn.info.transaction_status != psycopg.pq.TransactionStatus.IDLE
            with conn.transaction() if in_a_batch else reading(conn, _ALL_ROWS):
                yield conn

    @contextmanager
    def gate(self, limits: str) -> Iterator[None]:
        """For a batch of ours: once a hold has committed there, every later batch here has seen it."""
        setup = SETTINGS + _ALL_ROWS + limits + (holds.SHARE_GATE if self.policies.has_ledger else "")
        with ExitStack() as stack:
            with self._explained():
                stack.enter_context(transaction(self._connection(), setup, _IDLE_LIMIT))
            yield

    def introduce(self, ours: str) -> None:
        """Its own runs may never see our file, and would then take our objects for orphans."""
        if self.policies.has_ledger:
            with self._explained():
                sharers.remember(self._connection(), [sharers.Share(ours, self.store)])

    def _connection(self) -> Connection:
        conn: Connection | None = getattr(self._local, "conn", None)
        if conn is None or conn.closed:
            self._opened.append(conn := self._database.connect())
            self._local.conn = conn
        return conn

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Its faults must not pass for those of our own database, or of one row."""
        try:
            yield
        except (DaybookError, psycopg.Error) as error:
            if isinstance(error, psycopg.Error) and is_contention(error):
                raise
            why = described(error)
            # Else the commands in it would be printed with our own name.
            why = addressed(why, self.name)
            # A database that is away may be back for the next try.
            raise (Refused if isinstance(error, Refused) else DaybookError)(
                f"{self.store} is shared with {self._label}, and Daybook cannot see what that database "
                f"still needs, so it removes nothing there. In that file or its database: {why}"
            ) from None


def find_sharers(conn: Connection, store: str, has_own_ledger: bool) -> list[Sharer]:
    """Call in a transaction."""
    known = sharers.known(conn) if has_own_ledger else []
    earlier = {share.name for share in known if overlap(share.store, store)} - {conn.database.name}
    files = conn.database.others()
    if missing := sorted(earlier - {file.name for file in files}):
        raise Refused(
            f'{store} is shared with the database "{missing[0]}", whose file is not in sight. Put it back '
            f"beside this one. If that database is gone, run `daybook forget-database {missing[0]}`."
        )

    def may_share(file: OtherFile) -> bool:
        named = file.stores()
        return file.name in earlier or named is None or any(overlap(url, store) for url in named)

    return [Sharer(file, store) for file in files if may_share(file)]


def _close(connections: list[Connection]) -> None:
    for conn in connections:
        conn.close()


def remember_sharers(conn: Connection, found: Iterable[Sharer]) -> None:
    """In both ledgers."""
    for sharer in found:
        sharers.remember(conn, [sharers.Share(sharer.name, sharer.store)])
        if conn.database.name:
            sharer.introduce(conn.database.name)
