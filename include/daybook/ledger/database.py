"""Connections to the application's database.

Nothing here relies on session state, so PgBouncer in transaction mode works.
"""

import json
import re
import socket
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from time import monotonic
from types import TracebackType
from typing import Any, Protocol

import psycopg
from psycopg.abc import Params, Query
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.rows import dict_row
from psycopg.types.json import set_json_dumps

from daybook.common.errors import Refused

type Row = dict[str, Any]
type AsyncConnection = psycopg.AsyncConnection[Row]

# A database in SQL_ASCII takes UTF-8, but no \u escape of it.
json_parameter = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))

_DEFAULTS = {
    "application_name": "daybook",
    "connect_timeout": 10,
    # A cut network must end a statement, not hang it.
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}

# For each transaction that runs users' SQL. A role named daybook has that schema first on its search path,
# where a bare `events` or `holds` would mean the ledger's table and not the application's.
HIDE_LEDGER = (
    "select set_config('search_path', array_to_string(array("
    "select quote_ident(name) from unnest(current_schemas(false)) name where name <> 'daybook'), ','), true);"
)


class Connection(psycopg.Connection[Row]):
    database: Database
    address = ""
    """Where the client was told to find the database."""
    before_read: Callable[[], str]
    made_at: float
    default_is_stricter = False
    give_back: Callable[[Connection], None] | None = None
    """Where the connection is lent, this takes it in place of its closing."""

    def execute(self, *args: Any, **kwargs: Any) -> psycopg.Cursor[Row]:
        if self.default_is_stricter and self.info.transaction_status == TransactionStatus.IDLE:
            # On its own, the statement would take the role's default level.
            with self.transaction():
                return super().execute(*args, **kwargs)
        return super().execute(*args, **kwargs)

    def close(self) -> None:
        give_back, self.give_back = self.give_back, None
        if give_back:
            give_back(self)
        else:
            super().close()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if isinstance(error, psycopg.Error) and is_outage(error):
            self.give_back = None  # a new connection may lead to a better server
        super().__exit__(kind, error, trace)


class OtherFile(Protocol):
    """Another database's file. Each method raises where it cannot answer."""

    @property
    def name(self) -> str: ...

    @property
    def label(self) -> str: ...

    def stores(self) -> Collection[str] | None:
        """Those that it mentions, even if it is broken. None where its bytes cannot be read."""

    def rules(self) -> tuple[Mapping[str, Any], str]:
        """By policy, with their time zone."""

    def database(self) -> Database: ...


@dataclass(frozen=True)
class Database:
    dsn: str = field(repr=False)
    before_read: Callable[[], str] = field(default=lambda: "", repr=False, kw_only=True)
    """Gives SQL for the start of each read of the application's tables, or raises to prevent the read."""
    name: str | None = field(default=None, kw_only=True)
    """Of the file that it is opened for. The ledger of another file is refused."""
    others: Callable[[], Sequence[OtherFile]] = field(default=tuple, repr=False, kw_only=True)
    """Their databases may share a store with this one."""

    def connect(self) -> Connection:
        """An autocommit connection that returns rows as dicts.

        It reads committed whatever the role's default: each statement must see what it has waited for.
        """
        options = self._options()
        conn = Connection.connect(**options)
        conn.address, conn.before_read = _address(conn, options), self.before_read
        set_json_dumps(json_parameter, conn)
        conn.database, conn.made_at = self, monotonic()
        conn.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        conn.default_is_stricter = scalar(conn, "show default_transaction_isolation") != "read committed"
        return conn

    async def connect_async(self) -> AsyncConnection:
        return await psycopg.AsyncConnection[Row].connect(**self._options())

    def _options(self) -> dict[str, Any]:
        try:
            given = conninfo_to_dict(self.dsn)
        except psycopg.ProgrammingError:
            # libpq's own message would repeat the password.
            raise Refused(
                "The database address cannot be read. Write it like postgresql://user:password@host/database."
            ) from None
        fixed = {"autocommit": True, "prepare_threshold": None, "row_factory": dict_row}
        return _DEFAULTS | given | fixed | {"client_encoding": "UTF8"}


def _address(conn: Connection, options: dict[str, Any]) -> str:
    """A list of hosts is one address, whichever of them answers."""
    host = str(options.get("host") or conn.info.host).lower()
    # Loopback and sockets lead to a different server on each machine.
    if re.match(r"localhost$|127\.|::1$|[/@]", host):
        host = f"{socket.gethostname()}:{host}"
    return f"{host}:{options.get('port') or conn.info.port}/{conn.info.dbname}"


@contextmanager
def transaction(
    conn: Connection, setup: str = "", idle_limit: timedelta = timedelta(seconds=30)
) -> Iterator[None]:
    """`setup` is SQL to run at its start. The limit frees the locks of a process that froze inside it."""
    opening = f"set local idle_in_transaction_session_timeout = {idle_limit // timedelta(milliseconds=1)};"
    with conn.transaction():
        conn.execute((opening + setup).encode())
        yield


def in_one_message(conn: Connection, statements: bytes, params: Params) -> Row:
    """The row of the last statement. They are one transaction, which no frozen process can leave open.

    It is also one round trip, and a thread beside a busy event loop waits several times in each.
    """
    cursor: Any = psycopg.ClientCursor(conn)
    cursor.execute(b"set transaction isolation level read committed;" + statements, params)
    row: Row = cursor.set_result(-1).fetchone()
    return row


def queries(module_file: str) -> dict[str, bytes]:
    """The statements of the .sql file beside a module, each under its `-- name:` line."""
    parts = re.split(rb"^-- name: (\w+)\s*$", Path(module_file).with_suffix(".sql").read_bytes(), flags=re.M)
    return {name.decode(): text for name, text in zip(parts[1::2], parts[2::2], strict=True)}


def fetch_all[T](conn: Connection, kind: type[T], query: Query, params: Params | None = None) -> list[T]:
    """Rows as instances of a dataclass, whose fields are matched to the columns by name."""
    return [kind(**row) for row in conn.execute(query, params)]


def one(conn: Connection, query: Query, params: Params | None = None) -> Row:
    """The row of a statement that always returns one."""
    row = conn.execute(query, params).fetchone()
    assert row is not None
    return row


def scalar(conn: Connection, query: Query, params: Params | None = None) -> Any:
    """The first column of the first row, or None where there is no row."""
    row = conn.execute(query, params).fetchone()
    return None if row is None else next(iter(row.values()))


def now(conn: Connection) -> datetime:
    """The database's clock, which is the only one that decides anything."""
    moment: datetime = scalar(conn, "select clock_timestamp()")
    return moment


def is_outage(error: psycopg.Error) -> bool:
    """Whether the connection failed, or leads to a server that is read-only, as during a failover.

    OperationalError also covers statements that will fail every time.
    """
    if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
        return True
    state = error.sqlstate or "08"
    return isinstance(error, psycopg.OperationalError) and state.startswith(("08", "57P0", "53300"))


def is_contention(error: psycopg.Error) -> bool:
    """Whether the statement lost to another session: a deadlock, or a lock or statement that timed out."""
    return (error.sqlstate or "").startswith(("40", "55P03", "57014"))


def cause(error: psycopg.Error) -> str:
    """One line for a person. The server's detail is left out, since it quotes the row."""
    return error.diag.message_primary or " ".join(str(error).split())


def described(error: BaseException) -> str:
    """As `cause`, for any error, and it says so where the words are the database's."""
    return f"PostgreSQL: {cause(error)}" if isinstance(error, psycopg.Error) else str(error)
