"""What a user's SQL does, by PostgreSQL's own parse tree. Its text or its plan would not tell."""

import re
from dataclasses import dataclass
from string.templatelib import Template

import psycopg

from daybook.ledger.database import Connection, queries, scalar

SQL = queries(__file__)

# The nodes of a parse tree that do no more than combine their arguments, or call a function that they name.
_PLAIN_NODES = {
    *(
        "QUERY",
        "RANGETBLENTRY",
        "RTE",
        "RTEPERMISSIONINFO",
        "ALIAS",
        "FROMEXPR",
        "RANGETBLREF",
        "TARGETENTRY",
    ),
    *("VAR", "CONST", "BOOLEXPR", "BOOLEANTEST", "NULLTEST", "CASEEXPR", "CASEWHEN", "CASETESTEXPR"),
    *("FUNCEXPR", "OPEXPR", "SCALARARRAYOPEXPR", "DISTINCTEXPR", "NULLIFEXPR", "NAMEDARGEXPR"),
    *("COALESCEEXPR", "MINMAXEXPR", "ARRAYEXPR", "ROWEXPR", "SUBSCRIPTINGREF", "FIELDSELECT"),
    *("RELABELTYPE", "COERCEVIAIO", "ARRAYCOERCEEXPR", "COLLATEEXPR", "SQLVALUEFUNCTION"),
}


# CURRENT_DATE, CURRENT_TIMESTAMP and their like come first among PostgreSQL's SQL value functions.
_CLOCK_KEYWORD = re.compile(r"SQLVALUEFUNCTION\s+:op\s+[0-8]\b")


@dataclass(frozen=True)
class Behaviour:
    reads_only_its_row: bool
    """Whatever is not known to be plain counts as reading more."""
    reads_the_clock: bool
    volatile_functions: list[str]
    """Built-in ones, such as random. A user's function is volatile unless its author says otherwise."""


def behaviour_of(conn: Connection, tables: Template, value: Template) -> Behaviour:
    """`tables` is the FROM list that it may read. Call in a transaction."""
    trees: list[str] = []

    def collect(notice: psycopg.errors.Diagnostic) -> None:
        trees.append(notice.message_detail or "")

    with conn.transaction(force_rollback=True):
        conn.execute(SQL["send_parse_trees"])
        conn.add_notice_handler(collect)
        try:
            conn.execute(t"select num_nulls({value:q}) from {tables:q} where false", binary=True)
        finally:
            conn.remove_notice_handler(collect)
    tree = " ".join(trees)
    nodes = set(re.findall(r"(?<!\\)\{(\w+)", tree))
    functions = re.findall(r":(?:op)?funcid\s+(\d+)", tree)
    return Behaviour(
        "QUERY" in nodes and nodes <= _PLAIN_NODES and scalar(conn, SQL["read_no_table"], [functions]),
        bool(_CLOCK_KEYWORD.search(tree)) or scalar(conn, SQL["read_the_clock"], [functions]),
        scalar(conn, SQL["volatile"], [functions]),
    )
