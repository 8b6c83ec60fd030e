"""The objects that a table's rows own."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime
from string.templatelib import Template
from typing import NamedTuple

from daybook.common.sql import any_of, joined
from daybook.ledger.database import Connection
from daybook.retention.catalog.expressions import Value, resolve
from daybook.retention.catalog.tables import Table
from daybook.retention.policy.places import Objects
from daybook.retention.selection.object_source import ObjectSource
from daybook.stores.addresses import with_folders
from daybook.stores.interface import BadKey, Store

OWN = ""
"""In place of a child's table: the policy's record itself."""


class Owned(NamedTuple):
    """An object or a folder, as its row spells it."""

    value: str
    is_folder: bool = False
    child: str = OWN
    """The table of the row, where that lies below the policy's record."""

    def key_in(self, store: Store) -> str:
        """Raises BadKey."""
        return store.folder_of(self.value) if self.is_folder else store.key_of(self.value)


@dataclass(frozen=True)
class RowObjects:
    sources: list[ObjectSource]

    def __bool__(self) -> bool:
        return bool(self.sources)

    @property
    def columns(self) -> list[Value]:
        return [source.value for source in self.sources]

    @property
    def is_plain(self) -> bool:
        """So every row has as many values as there are columns."""
        return all(source.is_plain for source in self.sources)

    @property
    def most_keys(self) -> float:
        """How many a row may have, beside its folders."""
        return sum(math.inf if source.is_list else 1 for source in self.sources if not source.is_folder)

    @property
    def has_folders(self) -> bool:
        return any(source.is_folder for source in self.sources)

    @property
    def sql(self) -> Template:
        """A text[] of the row's values. It may hold nulls, and its length may differ from row to row."""
        return _values(self.sources)

    @property
    def keys(self) -> Template:
        return _values([source for source in self.sources if not source.is_folder])

    @property
    def folders(self) -> Template:
        return _values([source for source in self.sources if source.is_folder])

    @property
    def by_kind(self) -> Template:
        """JSON for `owned`. Only `folder` makes a folder: a key that looks like one does not."""
        return t"json_build_array({self.keys:q}, {self.folders:q})"

    @property
    def any(self) -> Template:
        return any_of(source.is_set for source in self.sources)

    def include(self, spellings: Collection[str]) -> Template:
        above = {name + end for spelling in spellings for name in with_folders(spelling) for end in ("", "/")}
        return any_of(source.among(above if source.is_folder else spellings) for source in self.sources)

    def check(self) -> None:
        for source in self.sources:
            source.check_as_owned()


def owned(by_kind: list[list[str | None]], child: str = OWN) -> set[Owned]:
    keys, folders = by_kind
    items = {Owned(key, False, child) for key in keys if key}
    return items | {Owned(folder, True, child) for folder in folders if folder} if folders else items


def by_child(items: Iterable[Owned]) -> dict[str, set[Owned]]:
    groups = defaultdict(set)
    for item in items:
        groups[item.child].add(item)
    return dict(groups)


def keys_in(store: Store, items: Iterable[Owned]) -> dict[Owned, str]:
    """For those that name something inside the store."""
    keys = {}
    for item in items:
        try:
            keys[item] = item.key_in(store)
        except BadKey:
            continue
    return keys


def bind_objects(conn: Connection, table: Table, place: Objects | None, now: datetime) -> RowObjects:
    kinds = ((place.key, False), (place.folder, True)) if place else ()
    return RowObjects(
        [
            ObjectSource(resolve(conn, table, each, now), is_folder)
            for kind, is_folder in kinds
            for each in kind
        ]
    )


def _values(sources: list[ObjectSource]) -> Template:
    single = [source for source in sources if not (source.is_list or source.is_folder)]
    keys = joined(", ", (t"nullif({source.value.sql:q}::text, '')" for source in single))
    others = [source.names for source in sources if source not in single]
    return t"({joined(' || ', [t'array[{keys:q}]::text[]', *others]):q})"
