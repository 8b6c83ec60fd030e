"""Who has a use for an object: the rows of any policy's table, a hold, or an archive."""

import glob
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from string.templatelib import Template

from daybook.common.sql import joined
from daybook.common.text import is_text, printable
from daybook.ledger.database import Connection
from daybook.ledger.retention import holds
from daybook.retention.catalog.access import check_access
from daybook.retention.catalog.expressions import Value
from daybook.retention.catalog.keys import key_row
from daybook.retention.catalog.tables import Table
from daybook.retention.policy.cutoff import Period, cutoff
from daybook.retention.policy.globs import Glob, held_by
from daybook.retention.policy.places import ORPHAN_GRACE, SharedPlace
from daybook.retention.policy.versions import PolicySet, Version
from daybook.retention.selection.object_column import Leaving, ObjectColumn, Use
from daybook.retention.selection.protectors import Protectors, neighbours
from daybook.retention.selection.sharing import Sharer, find_sharers
from daybook.retention.selection.tombstoned_owners import TombstonedOwner, tombstoned_owners
from daybook.stores import real_url
from daybook.stores.addresses import Addresses, with_folders
from daybook.stores.interface import Store

# How many links one path may pass through.
MOST_LINKS = 3


@dataclass(frozen=True)
class Owners:
    real: str
    """The store's address, with no link in it."""
    columns: list[ObjectColumn]
    archives: list[str]
    left_to_others: list[Glob]
    """Files that have a policy of their own are no orphans."""
    file_stores: tuple[tuple[str, str], ...]
    """Of each policy on files, as written and with no link in it. A hold's glob was typed for one."""
    has_ledger: bool
    links: dict[str, list[str]]
    """As `Store.links` gives them."""
    inner_stores: frozenset[str]
    """Folders that are some policy's store, so they must stay even when empty."""
    elsewhere: Sequence[tuple[Sharer, Owners]] = ()
    """The same for each other database that shares the store."""
    their_graces: Sequence[tuple[Period, str]] = ()
    """Of the other databases that may be uploading anywhere in the store, each with its time zone."""

    def orphan_cutoff(self, version: Version, day: date) -> datetime:
        """Nothing shows whose upload an object is, so the longest grace counts."""
        assert version.rule.object
        graces = [(version.rule.object.orphan_grace, version.timezone), *self.their_graces]
        return min(cutoff(day, grace, timezone) for grace, timezone in graces)

    @property
    def every_column(self) -> list[ObjectColumn]:
        """Those of other databases too, so not for SQL."""
        return [*self.columns, *(column for _, theirs in self.elsewhere for column in theirs.columns)]

    def uses(self, conn: Connection, keys: Collection[str], leaving: Leaving = None) -> dict[str, Use]:
        """The keys that a surviving row names, or might. Call in a transaction."""
        if not self.links:
            return self._uses(conn, keys, leaving)
        linked = {name: key for key in keys for name in self._through_links(key) if is_text(name)}
        found = self._uses(conn, {*keys, *linked}, leaving)
        kept = {linked[name]: replace(use, doubtful=True) for name, use in found.items() if name in linked}
        return kept | {key: found[key] for key in keys if key in found}

    def _through_links(self, key: str, passed: frozenset[str] = frozenset()) -> Iterator[str]:
        """The key's other names. None passes a link twice, since links can form a loop."""
        for target in (*with_folders(key), ""):
            for link in self.links.get(target, ()):
                if link not in passed and len(passed) < MOST_LINKS:
                    yield (name := link + key.removeprefix(target) if target else f"{link}/{key}")
                    yield from self._through_links(name, passed | {link})

    def _uses(self, conn: Connection, keys: Collection[str], leaving: Leaving) -> dict[str, Use]:
        if not self.every_column:
            return {}
        addresses, found = [self.real + key for key in keys], dict[str, Use]()
        # Given a join or the choice, the planner would read the whole table again for each batch of keys.
        conn.execute("set local enable_seqscan = off")
        for column in self.columns:
            certain = {address: use for address, use in found.items() if not use.doubtful}
            found |= column.uses(conn, addresses, leaving) | certain
        conn.execute("set local enable_seqscan to default")
        uses = {address.removeprefix(self.real): use for address, use in found.items()}
        for name, theirs in self._ask_elsewhere(lambda owners, their_conn: owners.uses(their_conn, keys)):
            for key, use in theirs.items():
                if key not in uses or uses[key].doubtful:
                    uses[key] = replace(use, column=f'{use.column} of the database "{name}"')
        return uses

    def _ask_elsewhere[T](self, ask: Callable[[Owners, Connection], T]) -> list[tuple[str, T]]:
        """Each other database's name, with its answer."""
        answers = []
        for sharer, theirs in self.elsewhere:
            with sharer.reading() as their_conn:
                answers.append((sharer.name, ask(theirs, their_conn)))
        return answers

    def catch_up(self, conn: Connection, share: float = math.inf) -> None:
        for column in self.columns:
            column.catch_up(conn, share)
        self._ask_elsewhere(lambda owners, their_conn: owners.catch_up(their_conn, share))

    def expect_gone(self, values: Collection[str]) -> None:
        """Rows with these values are about to go, so nothing is amiss when they have."""
        for column in self.columns:
            column.expect_gone(values)

    def held(self, conn: Connection, keys: Collection[str]) -> set[str]:
        """The keys under a hold on the object itself or on its folder, by name or by pattern."""
        elsewhere = self._ask_elsewhere(lambda owners, their_conn: owners.held(their_conn, keys))
        return self._held_here(conn, keys).union(*(theirs for _, theirs in elsewhere))

    def _held_here(self, conn: Connection, keys: Collection[str]) -> set[str]:
        if not (self.has_ledger and holds.any_on_objects(conn)):
            return set()
        names = {key: [self.real + name for name in with_folders(key)] for key in keys}
        found = holds.on_objects(conn, {name for each in names.values() for name in each})
        by_name = {hold.key for hold in found}
        globs = [held_by(hold.condition, self.file_stores) for hold in found if hold.condition]
        return {
            key
            for key in keys
            if not by_name.isdisjoint(names[key])
            or any(pattern.matches(self.real + key) for pattern in globs)
        }

    def is_archive(self, key: str) -> bool:
        return (self.real + key).startswith(tuple(self.archives))

    def reserved(self, keys: Collection[str]) -> set[str]:
        """Archives, and files that have a policy of their own."""
        found = set(filter(self.is_archive, keys) if self.archives else ())
        return found | {
            key for pattern in self.left_to_others for key in keys if pattern.matches(self.real + key)
        }

    def kept(self, conn: Connection, keys: Collection[str], leaving: Leaving = None) -> set[str]:
        """Those that must stay although their row goes. Call in a transaction."""
        # PostgreSQL cannot be asked about a name that is not text, but its folder and its kind still count.
        respelled = {key: printable(key) for key in keys if not (key.isascii() or is_text(key))}
        names = {respelled.get(key, key) for key in keys} if respelled else keys
        found = self.uses(conn, names, leaving).keys() | self.held(conn, names)
        found.update(filter(self.is_archive, names) if self.archives else ())
        return {key for key in keys if respelled.get(key, key) in found} if found else found

    def sharing(self, table: Table, columns: list[Value], leaving: Leaving) -> Template:
        """True for a row with an object that a surviving row names too, where all values are plain."""
        shortest = min((owner.addresses.url for owner in self.columns), key=len)
        surviving = (
            t"select {owner.address(shortest):q} as address from {owner.table.id:i}"
            t" where {owner.survives(leaving):q}"
            for owner in self.columns
        )
        keyed = (
            t"select {key_row(table.key):q}, {owner.address(shortest):q} as daybook_address from {table.id:i}"
            for owner in self.columns
            if (owner.table.oid, owner.addresses.url) == (table.oid, self.real)
            and owner.source.value in columns
        )
        names = joined(", ", (t"daybook_ours.{column.name:i}" for column in table.key))
        return (
            t"({key_row(table.key):q}) in (select {names:q}"
            t" from ({joined(' union all ', keyed):q}) daybook_ours"
            t" where daybook_address in ({joined(' union all ', surviving):q}))"
        )


def find_owners(
    conn: Connection,
    version: Version,
    store: Store,
    policies: PolicySet,
    now: datetime,
    place: SharedPlace,
) -> Owners:
    """Call in a transaction.

    Of other policies it reads single settings, so a rule that is otherwise unreadable still protects.
    """
    tombstoned = tombstoned_owners(conn, version.rule, now)
    ours = _in_one_database(conn, version, store, policies, now, place, tombstoned)
    # Its policies may have the names of ours, and are others all the same.
    stranger, elsewhere = replace(version, policy="", stored_rule={}), []
    for sharer in find_sharers(conn, store.url, policies.has_ledger):
        with sharer.reading() as their_conn:
            theirs = _in_one_database(
                their_conn, stranger, store, sharer.policies, now, place, {}, is_elsewhere=True
            )
            for column in theirs.columns:
                check_access(their_conn, column.table, ["SELECT"])
        elsewhere.append((sharer, theirs))
    every = [ours, *(theirs for _, theirs in elsewhere)]
    # What lies in a store of theirs is theirs to judge, with their own grace for an upload in progress.
    inside = {folder for theirs in every[1:] for folder in theirs.inner_stores if folder}
    return replace(
        ours,
        archives=[url for each in every for url in each.archives],
        left_to_others=[
            *(pattern for each in every for pattern in each.left_to_others),
            *(Glob([f"{glob.escape(ours.real + folder)}**"]) for folder in inside),
        ],
        inner_stores=ours.inner_stores | inside,
        elsewhere=elsewhere,
        their_graces=[
            (Period.parse(each.place.get("orphan_grace") or str(ORPHAN_GRACE)), each.version.timezone)
            for sharer, _ in elsewhere
            for each in neighbours(ours.real, sharer.policies.versions.values())
            if "pattern" not in each.place and ours.real.startswith(real_url(each.url))
        ],
    )


def _in_one_database(
    conn: Connection,
    version: Version,
    store: Store,
    policies: PolicySet,
    now: datetime,
    place: SharedPlace,
    tombstoned: Mapping[int, TombstonedOwner],
    is_elsewhere: bool = False,
) -> Owners:
    real, known = real_url(store.url), [version, *policies.versions.values()]
    nearby = neighbours(real, known)
    # An edit to another policy needs nobody's approval here, so it must not hand its objects to this one.
    former = neighbours(real, (other for other in policies.replaced if other.policy != version.policy))
    roots = {
        name: real_url(each.url) for each in (*nearby, *former) for name in (each.url, real_url(each.url))
    }
    web = {alias: roots[each.url] for each in nearby for alias in each.place.get("addresses") or ()}
    elsewhere = [name for name in place.not_named_by if "://" in name]
    columns = [
        ObjectColumn(
            conn,
            table,
            source,
            Addresses(base, store.endpoint, roots | web, elsewhere),
            [root for root in roots if roots[root] == base],
            [alias for alias in web if web[alias] == base],
            tombstoned.get(table.oid),
        )
        for base, table, source in Protectors(conn, version, place, now, is_elsewhere).among(nearby, former)
    ]
    reserved = [
        Glob.as_meant(each.place.get("pattern") or "**", roots[each.url], each.url)
        for each in nearby
        if each.version.setting("files") and not version.setting("files")
    ]
    file_stores = {url: real_url(url) for other in known if (url := other.setting("files", "store"))}
    archives = [real_url(url) for url in policies.archives]
    archive_stores = (real_url(url) for other in known if (url := other.setting("archive", "store")))
    inner = {url.removeprefix(real) for url in (*roots.values(), *archive_stores) if url.startswith(real)}
    return Owners(
        real,
        columns,
        archives,
        reserved,
        tuple(file_stores.items()),
        policies.has_ledger,
        {},
        frozenset(inner),
    )


def with_links(owners: Owners, version: Version, store: Store) -> Owners:
    """Finding links takes a listing, so only a rule that lists the store anyway looks for them."""
    files, place = version.rule.files, version.rule.object
    if owners.every_column and (files or (place and place.remove_orphans)):
        return replace(owners, links=store.links(files.depth if files else None))
    return owners
