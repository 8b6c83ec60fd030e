"""Checks the SQL that users write, in a policy's `where` or a hold."""

import re
from string.templatelib import Template

import psycopg

from daybook.common.errors import Refused
from daybook.common.sql import is_true, raw
from daybook.ledger.database import Connection, cause, queries, scalar
from daybook.retention.catalog.parse_trees import behaviour_of
from daybook.retention.catalog.tables import Table, read_table

SQL = queries(__file__)


def check_condition(conn: Connection, table: Table, condition: str) -> None:
    """Refuses anything but one whole boolean expression on the table's rows. Call in a transaction."""
    check_sql(conn, t"{table.id:i}", condition, is_condition=True)


def check_sql(conn: Connection, tables: Template, text: str, is_condition: bool, advice: str = "") -> None:
    """`tables` is the FROM list that it may read. `advice` is for faults that PostgreSQL has no hint for."""
    kind = "condition" if is_condition else "expression"
    # Text that closes a bracket to get out cannot parse inside both kinds.
    round_brackets = is_true(text) if is_condition else t"num_nulls((\n{raw(text):q}\n)) = 0"
    try:
        for test in (round_brackets, t"cardinality(array[\n{raw(text):q}\n]) = 1"):
            # Binary results need the protocol that takes only one statement.
            conn.execute(t"select from {tables:q} where {test:q} limit 0", binary=True)
    except psycopg.Error as error:
        if not (error.sqlstate or "").startswith(("42", "22", "0A", "08P", "3F")):
            raise
        if re.match(r"(?i)\s*(select|with)\b", text):
            advice = "Put brackets around a subquery."
        advice = error.diag.message_hint or advice or f"It must be one SQL {kind} on the table's columns."
        raise Refused(f"the {kind} `{text}` is not valid: {cause(error)}. {advice}") from None
    for row in conn.execute(SQL["read_under_row_security"]).fetchall():
        if not (read := read_table(conn, row["relation"])).sees_all_rows:
            raise Refused(
                f"row-level security may hide rows of {read.label} from the {kind} `{text}`. "
                "Give this role a policy with USING (true) on it."
            )


def sources_read(conn: Connection, condition: str) -> list[str]:
    """The tables and columns behind a condition. Call in a transaction that has run nothing else."""
    return _sources(conn, condition, scalar(conn, SQL["locked_tables"]))


def sources_changed(conn: Connection, condition: str, sources: list[str]) -> bool:
    """Whether any that `sources_read` gave has since been renamed, replaced or given another type."""
    return not set(sources) <= set(_sources(conn, condition, [source.split()[0] for source in sources]))


def _sources(conn: Connection, condition: str, oids: list[str]) -> list[str]:
    return list(scalar(conn, SQL["sources"], {"condition": condition, "oids": oids}))


def reads_only_its_row(conn: Connection, table: Table, condition: str) -> bool:
    return behaviour_of(conn, t"{table.id:i}", is_true(condition)).reads_only_its_row
