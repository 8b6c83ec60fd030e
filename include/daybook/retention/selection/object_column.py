"""A column or an expression that names objects, and the search for its rows by what they might mean."""

import json
import math
import re
import sqlite3
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from string.templatelib import Template

import psycopg

from daybook.common.errors import Refused
from daybook.common.sql import any_of, joined, text_array
from daybook.ledger.database import Connection, cause, one, queries, scalar
from daybook.retention.catalog.expressions import reads_other_rows
from daybook.retention.catalog.indexes import index_advice
from daybook.retention.catalog.keys import key_among, key_text
from daybook.retention.catalog.tables import Column, Table
from daybook.retention.selection.object_source import ObjectSource
from daybook.retention.selection.object_spellings import Spellings
from daybook.retention.selection.tombstoned_owners import TombstonedOwner
from daybook.stores.addresses import Addresses, endings, tidy, with_folders, without_secrets

SQL = queries(__file__)
# Rows read at once, since millions of them may name one object, such as a default avatar.
PAGE = 5000
SAMPLE = 20
# A table up to this size is read again for every batch.
SMALL_BYTES = 2**21
# The share of the time for reading a larger one again, as usual and after waiting for writers.
QUIET_SHARE, BUSY_SHARE = 0.05, 0.5

_EQUAL, _BETWEEN = t"= any('{{a,b}}'::text[])", t"between 'a' and 'b'"

type Leaving = Mapping[int, Template] | None
"""By table: the rows that do not count."""


@dataclass(frozen=True)
class Use:
    column: str
    value: str
    doubtful: bool
    """The value might mean this object, and might not."""

    def __str__(self) -> str:
        return f"{without_secrets(self.value)!r} in {self.column}"


class ObjectColumn:
    """An index finds a plain key's rows. No index finds a signed URL's, so the values that are not plain
    are read once into a temporary file, by what each might mean. The table still has the last word.

    A computed value that has no index goes into that file too, with its row's key.
    """

    def __init__(
        self,
        conn: Connection,
        table: Table,
        source: ObjectSource,
        addresses: Addresses,
        roots: Collection[str],
        aliases: Collection[str],
        tombstoned: TombstonedOwner | None,
    ) -> None:
        """`roots` are the store's own names, and `aliases` its web addresses."""
        self.table, self.source, self.addresses = table, source, addresses
        name, is_column = source.value.name, isinstance(source.value, Column)
        self.label = f"{table.label}.{name}" if is_column else f"{name} of {table.label}"
        self.has_odd_values = False
        self.unknown_hosts: dict[str, set[str]] = {}
        """Some of the paths on each server that is not known to be the store's."""
        paths = (root.removeprefix("file://") for root in roots)
        self._roots, self._aliases = sorted({*roots, *paths}, key=len, reverse=True), aliases
        self._rows, self._value = t"{table.id:i}", t"{source.value.sql:q}::text"
        if source.is_list:
            self._rows, self._value = (
                t"{table.id:i}, unnest({source.texts:q}) daybook_value",
                t"daybook_value",
            )
        self._outlasts = tombstoned and tombstoned.still_names(addresses.url, source, self._value)
        needs_copy = source.is_list or not (is_column or self._has_index(conn, _EQUAL))
        self._is_copied = needs_copy and bool(table.key)
        self._has_own_changes = table.kind in ("r", "p") and not reads_other_rows(source.value)
        self.tables_read = set(table.family)
        """An open transaction on any of them may be about to name an object."""
        if reads_other_rows(source.value):
            self._try_some_rows(conn)
        self._has_paths = False
        self._skips_roots: bool | None = None
        self._has_copied_a_root = False
        self._file = sqlite3.connect("", check_same_thread=False)
        self._file.executescript(SQL["create"].decode())
        weakref.finalize(self, self._file.close)
        self._file_lock, self._reading = threading.Lock(), threading.Lock()
        self._horizon: str | None = None
        self._is_small, self._first_read_at, self._seconds_rereading = False, 0.0, 0.0

    def address(self, after: str) -> Template:
        """Of a plain value, without this start of the store's own."""
        value = self._value
        # LIKE gives up at the first letter that differs, where starts_with counts them all.
        cases = (
            t'when {value:q} collate "C" like {re.sub(r"[%_\\]", r"\\\g<0>", root) + "%":l}'
            t" then substr({value:q}, {len(root) + 1:l})"
            for root in self._roots
        )
        key = t"case {joined(' ', cases):q} else nullif({value:q}, '') end"
        return t"{rest:l} || {key:q}" if (rest := self.addresses.url.removeprefix(after)) else key

    def survives(self, leaving: Leaving) -> Template:
        if not (leaving and self.table.oid in leaving):
            return t"true"
        stays = t"not {leaving[self.table.oid]:q}"
        return t"({stays:q} or {self._outlasts:q})" if self._outlasts else stays

    def index_advice(self) -> list[str]:
        if self.source.is_list or not isinstance(column := self.source.value, Column):
            return []
        return index_advice(self.table, [column], "checking for shared objects", as_text=True)

    def catch_up(self, conn: Connection, share: float = math.inf) -> None:
        """Reads the rows that were written since the last time. Call in a transaction.

        That takes a pass over the table, so a large one gets only this `share` of the time.
        """
        share = max(share, BUSY_SHARE) if self._is_copied else share
        with self._reading:
            started = time.monotonic()
            if self._horizon is None:
                self._read(conn, t"true")
                self._first_read_at = time.monotonic()
            elif self._is_small or self._seconds_rereading <= share * (started - self._first_read_at):
                self._read(conn, self._unread)
                self._seconds_rereading += time.monotonic() - started

    def expect_gone(self, values: Collection[str]) -> None:
        if self.has_odd_values:
            self._in_file("expect_gone", list(values))

    def uses(self, conn: Connection, addresses: Collection[str], leaving: Leaving) -> dict[str, Use]:
        """For each address that a surviving row names or might name, that row's value."""
        if self._horizon is None:
            self.catch_up(conn)
        found: dict[str, Use] = {}

        def note(value: str, meant: Collection[str], vanished: bool = False) -> None:
            named = None if vanished else self.addresses.named(value)
            folder = named and self.source.is_folder and named.removesuffix("/") + "/"
            for address in meant:
                is_named = address == named or bool(folder and address.startswith(folder))
                if address not in found or is_named:
                    found[address] = Use(self.label, value, doubtful=not is_named)

        spellings = Spellings(
            addresses, self.addresses.url, self._roots, self._aliases, self.source.is_folder
        )
        for value in self._spelled(conn, spellings, self.survives(leaving)):
            note(value, spellings.covered_by(value))
        for spelled, unexpected in self._odd_spellings(addresses, found):
            surviving = self._present(conn, spelled, self.survives(leaving))
            for value in surviving:
                note(value, spelled[value])
            # A value that has changed since it was read may be the same address, signed anew.
            unexpected -= surviving
            for value in unexpected - self._present(conn, unexpected, t"true"):
                note(value, spelled[value], vanished=True)
        return found

    @property
    def _unread(self) -> Template:
        """The rows whose value may have changed since the last pass."""
        newer = t"age({self.table.name:i}.xmin) <= age({self._horizon:l}::xid)"
        return newer if self._has_own_changes else t"true"

    def _odd_spellings(
        self, addresses: Collection[str], settled: Collection[str]
    ) -> Iterator[tuple[dict[str, list[str]], set[str]]]:
        """Pages of values, each with the addresses that it covers, and those that this run has not taken."""
        if not self.has_odd_values:
            return
        meanings = defaultdict(list)
        for address in addresses:
            scheme, _, path = tidy(address).partition("://")
            for name in with_folders(path):
                meanings[f"{scheme}://{name}"].append(address)
                for ending in endings(name) if self._has_paths else ():
                    meanings[f"*/{ending}"].append(address)
        after = ("", "")
        while wanted := [name for name, meant in meanings.items() if any(a not in settled for a in meant)]:
            rows = json.loads(self._in_file("find", wanted, *after, PAGE)[0][0])
            spelled = defaultdict[str, list[str]](list)
            for meaning, value, _ in rows:
                spelled[value] += meanings[meaning]
            yield spelled, {value for _, value, expected_gone in rows if not expected_gone}
            if len(rows) < PAGE:
                return
            after = max((meaning, value) for meaning, value, _ in rows)

    def _in_file(self, name: str, items: Sequence[object], *params: object) -> list[tuple[str]]:
        with self._file_lock:
            return self._file.execute(SQL[name].decode(), [json.dumps(items), *params]).fetchall()

    def _spelled(self, conn: Connection, spellings: Spellings, condition: Template) -> set[str]:
        """Most columns have no value that begins with a root, which one probe for each root can show."""
        if self._is_copied and not (self._is_small or self._has_copied_a_root):
            return self._present(conn, spellings.without_roots(), condition)
        if self._skips_roots is None:
            self._skips_roots = (
                not self.source.is_list and not self._is_copied and self._has_index(conn, _BETWEEN)
            )
        if self._skips_roots:
            # One statement, so that a row which changes its spelling is seen in one of them.
            row = one(
                conn,
                t"with daybook_names as (select unnest({text_array(spellings.names):q}) as daybook_name)"
                t" select {self._page_among(spellings.without_roots(), condition):q} as found,"
                t" {any_of(map(self._has_value_near, self._roots)):q} as rooted",
            )
            if row["rooted"]:
                self._skips_roots = False
            elif len(row["found"]) < PAGE:
                return set(row["found"]).intersection(spellings.without_roots() if row["found"] else ())
        return self._present(conn, spellings.values(), condition)

    def _has_value_near(self, root: str) -> Template:
        """Whether any value lies between the least and the greatest of `daybook_names` with this root."""
        value, rows = self._value, self._rows
        # The empty half of the union gives these the column's collation.
        return (
            t"(select (select true from {rows:q} where {value:q} between daybook_low and daybook_high"
            t"  order by {value:q} limit 1)"
            t" from (select min(daybook_name) as daybook_low, max(daybook_name) as daybook_high"
            t"  from (select {value:q} as daybook_name from {rows:q} where false"
            t"   union all select {root:l} || daybook_name from daybook_names) daybook_rooted) daybook_ends)"
        )

    def _present(self, conn: Connection, values: Collection[str], condition: Template) -> set[str]:
        if not self._is_copied:
            return self._present_among(conn, values, condition)
        present = set[str]()
        if self._is_small:
            # The last pass came before the batch's locks, and a row may have taken a key in between.
            present = self._present_among(conn, values, t"{self._unread:q} and {condition:q}")
        pending, after = set(values) - present, ("", "")
        while pending:
            found = json.loads(self._in_file("find_rows", list(pending), *after, PAGE)[0][0])
            rows = key_among(self.table.key, {row for _, row in found})
            present |= self._present_among(conn, {value for value, _ in found}, t"{rows:q} and {condition:q}")
            if len(found) < PAGE:
                break
            after = max((value, row) for value, row in found)
            pending = {value for value in pending - present if value >= after[0]}
        return present

    def _present_among(self, conn: Connection, values: Collection[str], condition: Template) -> set[str]:
        present, pending = set[str](), values
        while pending:
            found = scalar(conn, t"select {self._page_among(pending, condition):q}")
            named = set(found).intersection(pending) if found else set()
            present |= named
            if len(found) < PAGE or not named:
                break
            pending = set(pending) - named
        return present

    def _page_among(self, values: Collection[str], condition: Template) -> Template:
        return (
            t"array(select {self._value:q} from {self._rows:q}"
            t" where {self._value:q} = any({text_array(values):q}) and {condition:q} limit {PAGE:l})"
        )

    def _try_some_rows(self, conn: Connection) -> None:
        # A row on which it fails is named when all are read.
        with suppress(psycopg.DataError, psycopg.errors.CardinalityViolation), conn.transaction():
            conn.execute(t"select {self._value:q} from {self._rows:q} limit 100")
            self._note_tables_read(conn)

    def _note_tables_read(self, conn: Connection) -> None:
        """Call once the value has been worked out. Its locks tell what it read, also inside a function."""
        if reads_other_rows(self.source.value):
            self.tables_read = self.tables_read | set(scalar(conn, SQL["tables_locked"]))

    def _has_index(self, conn: Connection, test: Template) -> bool:
        """The planner knows whether an index is on this very expression."""
        with conn.transaction(force_rollback=True):
            conn.execute("set local enable_seqscan = off")
            query = t"explain select from {self._rows:q} where {self._value:q} {test:q}"
            plan = "\n".join(row["QUERY PLAN"] for row in conn.execute(query))
        return "Index Cond:" in plan and "Filter:" not in plan

    def _read(self, conn: Connection, among: Template) -> None:
        state = conn.execute(SQL["state"], {"family": self.table.family}).fetchall()[0]
        try:
            with conn.cursor("daybook_values") as cursor:
                cursor.execute(self._to_remember(among))
                while rows := cursor.fetchmany(PAGE):
                    if self._is_copied:
                        roots = tuple(self._roots)
                        self._has_copied_a_root |= any(row["value"].startswith(roots) for row in rows)
                        self._in_file("add_rows", [(row["value"], row["key"]) for row in rows])
                    values = {row["value"] for row in rows if row["is_odd"]}
                    meant = [(meaning, value) for value in values for meaning in self._meanings(value)]
                    self._in_file("add", meant)
                    self.has_odd_values |= bool(meant)
        except psycopg.DataError as error:
            raise Refused(f"{self.label} fails on some row: {cause(error)}.") from None
        self._note_tables_read(conn)
        self._horizon, self._is_small = state["horizon"], state["bytes"] <= SMALL_BYTES

    def _to_remember(self, among: Template) -> Template:
        value, odd = t'(value collate "C")', self.addresses.odd
        if self.source.is_folder:
            value = t"regexp_replace({value:q}, '/$', '')"
        roots = f"^({'|'.join(map(re.escape, self._roots))})"
        is_odd = t"{value:q} ~ {odd:l} and regexp_replace({value:q}, {roots:l}, '') ~ {odd:l}"
        key = key_text(self.table.key) if self._is_copied else t"null"
        # With the offset, each value is worked out once, and only for these rows.
        rows = (
            t"(select {self._value:q} as value, {key:q} as key from {self._rows:q} where {among:q} offset 0)"
        )
        if self._is_copied:
            return t"select value, key, {is_odd:q} as is_odd from {rows:q} daybook_rows where value <> ''"
        return t"select value, true as is_odd from {rows:q} daybook_rows where {is_odd:q}"

    def _meanings(self, value: str) -> set[str]:
        url, reading = self.addresses.url, self.addresses.read(value)
        meanings = reading.rivals | {tidy(url + end) for path in reading.paths for end in endings(path)}
        meanings |= {f"*/{path}" for path in reading.paths}
        self._has_paths |= bool(reading.paths)
        if reading.host and (reading.host in self.unknown_hosts or len(self.unknown_hosts) < SAMPLE):
            sample = self.unknown_hosts.setdefault(reading.host, set())
            sample |= reading.paths if len(sample) < SAMPLE else set()
        if reading.address:
            meanings.add(tidy(reading.address))
        # No value means the whole store, and the index finds one that only looked odd.
        whole = tidy(url) + "/"
        return {m for m in meanings if not whole.startswith(m + "/") and m != whole + value}
