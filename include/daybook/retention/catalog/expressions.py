"""A value of a row that a rule names: a column, or SQL that stands where a column could."""

from dataclasses import dataclass
from datetime import datetime
from string.templatelib import Template

from daybook.common.errors import Refused
from daybook.common.sql import parameters_in, raw, with_parameters
from daybook.ledger.database import Connection, one, queries
from daybook.retention.catalog.conditions import check_sql
from daybook.retention.catalog.parse_trees import Behaviour, behaviour_of
from daybook.retention.catalog.tables import Column, Table
from daybook.retention.policy.values import Sql

SQL = queries(__file__)


@dataclass(frozen=True)
class Computed:
    """It has those attributes of a `Column` that reading takes."""

    name: str
    """As the user wrote it, for messages."""
    text: str
    type: str
    base: str
    category: str
    behaviour: Behaviour

    @property
    def sql(self) -> Template:
        return t"(\n{raw(self.text):q}\n)"

    @property
    def quoted(self) -> str:
        return f"({self.text})"


type Value = Column | Computed


def at_instant(text: str, now: datetime) -> str:
    """A rule's SQL, with the run's instant for `:now`."""
    if "now" not in parameters_in(text):
        return text
    return with_parameters(text, {"now": f"('{now.isoformat()}'::timestamptz)"})


def resolve(conn: Connection, table: Table, written: str | Sql, now: datetime) -> Value:
    """For a value that decides something, so it must be the same each time that a run asks."""
    if isinstance(written, str):
        return table.column(written)
    found = compute(conn, table, written, now)
    if found.behaviour.reads_the_clock:
        raise Refused(f"{found.name} reads the clock, so each batch would get another answer. Write :now.")
    if volatile := found.behaviour.volatile_functions:
        raise Refused(f"{found.name} calls {volatile[0]}(), so each batch would get another answer.")
    return found


def compute(conn: Connection, table: Table, written: Sql, now: datetime) -> Computed:
    """It reads no row."""
    text = at_instant(written.sql, now)
    value = t"(\n{raw(text):q}\n)"
    with conn.transaction():
        check_sql(conn, t"{table.id:i}", text, is_condition=False)
        typed = one(conn, t"select pg_typeof((select {value:q} from {table.id:i} limit 0))::oid as oid")
        return Computed(
            f"`{written.sql}`",
            text,
            **one(conn, SQL["type"], typed),
            behaviour=behaviour_of(conn, t"{table.id:i}", value),
        )


def reads_other_rows(value: Value) -> bool:
    return isinstance(value, Computed) and not value.behaviour.reads_only_its_row
