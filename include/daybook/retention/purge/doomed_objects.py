"""What some claimed rows own in a store: which of it must stay, and the removal of the rest."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field

from daybook.common.text import printable
from daybook.ledger.database import Connection, scalar
from daybook.retention.purge.lock_watch import LockWatch
from daybook.retention.purge.object_notes import Notes, ObjectNotes
from daybook.retention.selection.object_column import Leaving
from daybook.retention.selection.preflight import Storage
from daybook.retention.selection.row_objects import OWN, Owned, by_child, keys_in
from daybook.stores.addresses import with_folders
from daybook.stores.interface import Entry, Failure, Resolved, Store

# Rows stay locked while their objects are removed, so a transaction takes about one request's worth.
MOST_LOCKED = 1000
_SHARING_LOCK = int.from_bytes(b"dbshare")

type Kept = dict[Owned, set[str]]
"""The keys that stay: an item's own, or those of objects and folders inside it."""


@dataclass
class Contents:
    """A folder, or a page of one."""

    entries: list[Entry] = field(default_factory=list)
    passed_over: set[str] = field(default_factory=set)
    """Objects and folders that an earlier page showed to be in use."""


def to_remove(store: Store, folder: str, passed_over: Set[str]) -> Iterator[Entry]:
    """It heeds what is added to `passed_over` meanwhile. A row owns its files whatever their time."""
    for entry in store.under(folder) if folder not in passed_over else ():
        if folder in passed_over:
            return
        if not passed_over or passed_over.isdisjoint(_covering(folder, entry.key)):
            entry.modified = None
            yield entry


class DoomedObjects:
    def __init__(
        self,
        storages: Mapping[str, Storage],
        keys: Mapping[Owned, str],
        folders: Mapping[Owned, Contents],
        resolved: Resolved | None = None,
    ) -> None:
        """It asks the stores, so it is made before any row is locked. `resolved` is of the own store."""
        self.items = keys.keys()
        self._parts = {
            child: _OfOneTable(
                storages[child],
                {item: keys[item] for item in items},
                {item: folders[item] for item in items if item.is_folder},
                resolved if resolved and child == OWN else {},
            )
            for child, items in by_child(keys).items()
        }

    def kept(self, conn: Connection, items: Set[Owned], leaving: Leaving) -> Kept:
        return {
            item: keys
            for part in self._parts.values()
            for item, keys in part.kept(conn, items, leaving).items()
        }

    def unlisted(self, kept: Kept) -> set[Owned]:
        """The folders in which something that was passed over is no longer in use."""
        return {item for part in self._parts.values() for item in part.unlisted(kept)}

    def notes(self, items: Set[Owned], kept: Kept) -> Notes:
        values = {child: [item.value for item in each] for child, each in by_child(items).items()}
        return {
            child: ObjectNotes(values.get(child, ()), part.for_evidence(kept), part.addresses)
            for child, part in self._parts.items()
        } | {child: ObjectNotes(each) for child, each in values.items() if child not in self._parts}

    def remove(self, conn: Connection, items: Set[Owned], kept: Kept) -> dict[Owned, Failure]:
        """Returns what is not known to be gone."""
        watch = LockWatch(conn)
        return {
            item: why
            for part in self._parts.values()
            for item, why in part.remove(items, kept, watch).items()
        }


def take_turn(conn: Connection) -> bool:
    """Two batches that each saw the other's row as a survivor would both leave the bytes behind."""
    return bool(scalar(conn, t"select pg_try_advisory_xact_lock({_SHARING_LOCK:l})"))


def keys_of(storages: Mapping[str, Storage], items: Iterable[Owned]) -> dict[Owned, str]:
    """An earlier release, connection or schema may have read a value that names nothing now."""
    known = ((storages[child].store, each) for child, each in by_child(items).items() if child in storages)
    return {item: key for store, each in known for item, key in keys_in(store, each).items()}


class _OfOneTable:
    def __init__(
        self, storage: Storage, keys: dict[Owned, str], folders: Mapping[Owned, Contents], resolved: Resolved
    ) -> None:
        self._store, self._owners, self._folders = storage.store, storage.owners, folders
        self._keys = keys
        objects = {key for item, key in keys.items() if not item.is_folder}
        self._entries = self._store.resolve({key for key in objects if key not in resolved})
        self._entries |= {key: entry for key in objects if (entry := resolved.get(key))}
        self._entries |= {entry.key: entry for contents in folders.values() for entry in contents.entries}

    @property
    def addresses(self) -> dict[str, str]:
        """The evidence must be found by the object's key, and must not keep a URL's signature."""
        return {item.value: self._store.url + key for item, key in self._keys.items() if item.value != key}

    def kept(self, conn: Connection, items: Set[Owned], leaving: Leaving) -> Kept:
        items = items & self._keys.keys()
        # A folder's slash may be ours.
        bare = [item.value.removesuffix("/") for item in items if item.is_folder]
        self._owners.expect_gone([item.value for item in items] + bare)
        inside = {item: self._names_in(item) for item in items if item.is_folder}
        asked = {self._keys[item] for item in items}.union(*inside.values())
        staying = self._owners.kept(conn, asked, leaving)
        kept = {item: {self._keys[item]} for item in items if self._keys[item] in staying}
        for item, names in inside.items():
            folder = self._keys[item]
            if outermost := {
                min(staying.intersection(_covering(folder, n)), key=len) for n in names & staying
            }:
                kept[item] = outermost
        return kept

    def unlisted(self, kept: Kept) -> set[Owned]:
        return {
            item
            for item, contents in self._folders.items()
            for name in contents.passed_over
            if kept.get(item, set()).isdisjoint(_covering(self._keys[item], name))
        }

    def for_evidence(self, kept: Kept) -> list[str]:
        """What stays inside a folder is spelled as the folder is."""
        return [
            item.value if key == own else printable(key if item.value == own else self._store.url + key)
            for item, keys in kept.items()
            if (own := self._keys.get(item))
            for key in keys
        ]

    def remove(
        self, items: Set[Owned], kept: Kept, still_locked: Callable[[], object]
    ) -> dict[Owned, Failure]:
        doomed = {item: self._doomed(item, kept.get(item)) for item in items & self._keys.keys()}
        keys = {key for each in doomed.values() for key in each}
        entries = [self._entries[key] for key in sorted(keys) if key in self._entries]
        left = (
            self._store.remove_with_folders(entries, still_locked, self._owners.inner_stores)
            if entries
            else {}
        )
        for key in keys - left.keys():
            self._entries.pop(key, None)
        return {
            item: Failure(
                f"{f'in {item.child}, the' if item.child else 'its'} object {key!r} stays: "
                f"{left[key].message}",
                left[key].passing,
            )
            for item, each in (doomed.items() if left else ())
            for key in each
            if key in left
        }

    def _doomed(self, item: Owned, kept: Set[str] | None) -> list[str]:
        own = self._keys[item]
        if not item.is_folder:
            return [] if kept else [own]
        keys = [entry.key for entry in self._folders[item].entries]
        return [key for key in keys if kept.isdisjoint(_covering(own, key))] if kept else keys

    def _names_in(self, item: Owned) -> set[str]:
        contents, folder = self._folders[item], self._keys[item]
        keys = (*(entry.key for entry in contents.entries), *contents.passed_over)
        return {name for key in keys for name in _covering(folder, key)}


def _covering(folder: str, key: str) -> list[str]:
    """The key, and each folder that it is in, as far up as this one."""
    above = with_folders(key.removeprefix(folder).rpartition("/")[0])
    return [key, *(f"{folder}{name}/" for name in above), folder]
