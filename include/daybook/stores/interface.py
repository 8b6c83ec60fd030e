import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from daybook.common.errors import DaybookError
from daybook.common.services import Services
from daybook.stores.addresses import Addresses, tidy, without_secrets

# A store may refuse a whole request for one key that is too long.
LONGEST_GUESS = 900
PAGE = 1000


class BadKey(ValueError):
    """A value that names nothing inside the store."""


class Unavailable(DaybookError):
    """The store is down or asks us to slow down. The same request may work later."""


@dataclass(slots=True)
class Entry:
    key: str
    modified: datetime | None = None
    size: int = 0
    versions: tuple[str, ...] = ()
    """Those that a newer one covers."""
    covers: tuple[str, ...] = ()
    """The newest version and the delete markers. They go last, so that nothing locked comes back."""
    unlisted: bool = False
    """The store would not say which versions it has, so it cannot be removed."""
    hidden: bool = False
    """Its newest version is a delete marker."""


@dataclass(frozen=True)
class Failure:
    message: str
    passing: bool = False
    """Worth trying again in this run."""


type Resolved = Mapping[str, Entry | None]
"""By key. None where nothing is left of it."""


class Store(ABC):
    """Keys are relative to `url`, and match exactly."""

    endpoint: str | None = None
    """The server, where it has a web address that rows may hold."""

    def __init__(
        self,
        url: str,
        connection: str | None,
        services: Services,
        before_call: Callable[[], None],
        addresses: Collection[str],
    ) -> None:
        self.url, self.connection, self.services, self.before_call = url, connection, services, before_call
        self.addresses = Addresses(url, self.endpoint, dict.fromkeys(addresses, url))

    @abstractmethod
    def key_of(self, value: str) -> str:
        """The key that a column's value names. Raises BadKey."""

    def keys_of(self, values: Iterable[str]) -> dict[str, str]:
        """By value, for those that name a key."""
        keys = {}
        for value in values:
            with suppress(BadKey):
                keys[value] = self.key_of(value)
        return keys

    def folder_of(self, value: str) -> str:
        """The folder that a value names, with its slash, so that `runs/1` never covers `runs/10`."""
        folder = self._inside(value).removesuffix("/")
        if any(part.strip() in ("", ".") for part in folder.split("/")):
            hint = ". If SQL gave it, its last part is empty or ends in a slash" if folder[-1:] == "/" else ""
            raise BadKey(
                f"{without_secrets(value)!r} has an empty part, so it may be a folder of other rows too{hint}"
            )
        return self.key_of(self.url + folder + "/").removesuffix("/") + "/"

    def possible_keys(self, value: str) -> set[str]:
        """The keys that a value which is not plain might mean."""
        if self.addresses.is_plain(value):
            return set()
        root = tidy(self.url) + "/"
        inside = (rival for rival in self.addresses.read(value).rivals if rival.startswith(root))
        return {key for rival in inside if len((key := rival.removeprefix(root)).encode()) <= LONGEST_GUESS}

    @abstractmethod
    def check(self) -> None:
        """Raises Refused unless the store exists and can be read."""

    @abstractmethod
    def entries(self, depth: int | None = None) -> Iterator[Entry]:
        """Everything in the store, in flat memory. It may leave out what is over `depth` folders down."""

    def older(
        self, before: datetime, matches: Callable[[str], bool], depth: int | None
    ) -> Iterator[list[Entry]]:
        """The `entries` from before that time whose keys match. Each page that it reads gives a list."""
        for page in itertools.batched(self.entries(depth), PAGE, strict=False):
            yield [each for each in page if each.modified and each.modified < before and matches(each.key)]

    @abstractmethod
    def under(self, folder: str) -> Iterator[Entry]:
        """All that `remove` must be given to leave nothing of a folder, in flat memory.

        What it has given may be removed meanwhile. A key that ends in a slash marks a folder.
        Raises BadKey where the folder cannot be listed.
        """

    def filled(self, folders: Collection[str]) -> set[str]:
        """Those that hold an object, at any depth."""

        def holds_one(folder: str) -> bool:
            with suppress(BadKey):
                return any(not entry.key.endswith("/") for entry in self.under(folder))
            return False

        return set(itertools.compress(folders, self.each(holds_one, folders)))

    def each[T, Result](self, ask: Callable[[T], Result], items: Iterable[T]) -> Iterator[Result]:
        """Like `map`, with as many in flight as suits the store. `ask` may call `under`."""
        return map(ask, items)

    @abstractmethod
    def find(self, keys: Collection[str]) -> dict[str, Entry]:
        """Those of which anything is left, old versions and markers included."""

    def folders(self, keys: Collection[str], thorough: bool = True) -> set[str]:
        """Those with objects below them, which `remove` would take for absent.

        Unless `thorough`, it answers only as far as a few requests can tell.
        """
        return set()

    def links(self, depth: int | None = None) -> dict[str, list[str]]:
        """For each key or folder, the links in the store that lead to it. The store's own key is empty."""
        return {}

    def resolve(self, keys: Collection[str]) -> dict[str, Entry]:
        """What `remove` needs for these keys. The slow part, so it runs before any row is locked."""
        return {key: Entry(key) for key in keys}

    @property
    def keeps_versions(self) -> bool:
        """So `resolve` must list them."""
        return False

    def resolve_by_pages(self, keys: Collection[str]) -> Resolved:
        """As `resolve`, but only for keys that lie close enough together to share the pages of a listing."""
        return {}

    @abstractmethod
    def remove(
        self, entries: Collection[Entry], still_locked: Callable[[], object] = lambda: None
    ) -> dict[str, Failure]:
        """Returns the keys that are not known to be gone. It never waits to retry: rows are locked.

        `still_locked` is cheap, and raises if the rows no longer are. It runs at the last moment before
        each request.
        """

    def remove_with_folders(
        self, entries: Collection[Entry], still_locked: Callable[[], object], spared: Collection[str]
    ) -> dict[str, Failure]:
        """`remove`, and then `remove_emptied_folders`."""
        failures = self.remove(entries, still_locked)
        self.remove_emptied_folders(spared)
        return failures

    def remove_emptied_folders(self, spared: Collection[str], gone: Iterable[str] = ()) -> None:
        """Those left empty by `remove`, or by an earlier attempt that removed `gone`. The `spared` stay."""
        return

    @abstractmethod
    def write(self, key: str, content: bytes) -> None:
        """Whole and durable when it returns."""

    @abstractmethod
    def read(self, key: str) -> bytes: ...

    def _inside(self, value: str) -> str:
        address = self.addresses.named(value)
        if address is None or not address.startswith(self.url):
            raise BadKey(f"{without_secrets(value)!r} is outside {self.url} and its `addresses`")
        if not (key := address.removeprefix(self.url)):
            raise BadKey(f"{without_secrets(value)!r} names the store itself")
        if ".." in key and ".." in key.split("/"):
            raise BadKey(f"{without_secrets(value)!r} has a .. in its path")
        return key
