"""The values by which a row may name some objects, as far as an index can find them."""

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from urllib.parse import quote

from daybook.stores.addresses import is_simple, tidy_path, with_folders


class Spellings:
    def __init__(
        self,
        addresses: Collection[str],
        url: str,
        roots: Collection[str],
        aliases: Collection[str],
        of_folders: bool,
    ) -> None:
        """The column's keys are relative to `url`, and any of `roots` may come before one."""
        self._roots, self._whole = roots, defaultdict[str, list[str]](list)
        self._names_of: dict[str, list[str]] = {}
        for address in addresses:
            if not address.startswith(url):
                self._whole[address].append(address)
                continue
            key = address[len(url) :]
            names = self._names_of[address] = _names(key)
            if of_folders:
                names += [f"{name}/" for name in names]
            for alias in aliases:
                for name in names if of_folders else [key]:
                    self._whole[alias + quote(name)].append(address)
        self.names = set(itertools.chain.from_iterable(self._names_of.values()))
        """What may come after a root."""

    def without_roots(self) -> list[str]:
        return [*self._whole, *self.names]

    def values(self) -> list[str]:
        return self.without_roots() + [root + name for root in self._roots for name in self.names]

    def covered_by(self, value: str) -> list[str]:
        """The addresses."""
        names = (value.removeprefix(root) for root in ("", *self._roots) if value.startswith(root))
        return [*self._whole.get(value, ()), *(each for name in names for each in self._named.get(name, ()))]

    @cached_property
    def _named(self) -> dict[str, list[str]]:
        named = defaultdict(list)
        for address, names in self._names_of.items():
            for name in names:
                named[name].append(address)
        return named


def _names(key: str) -> list[str]:
    if "/" not in key and key.isascii():
        return [key]
    if is_simple(key):
        return list(with_folders(key))
    tidied = tidy_path(key)
    return list({key, unicodedata.normalize("NFD", tidied), *with_folders(tidied)})
