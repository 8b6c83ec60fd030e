"""The way down from a directory to its folders, on which no symbolic link is followed."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Self

from daybook.stores.interface import PAGE

_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW

type Page = tuple[str, Sequence[os.DirEntry[str]]]
"""A folder, with its slash, and some of what is in it."""


class OpenFolders:
    def __init__(self, root: str) -> None:
        self.root = self._last = os.open(root, os.O_DIRECTORY)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._keep(self.root)
        os.close(self.root)

    def at(self, folder: str, create: bool = False) -> int:
        """Its descriptor, which lasts until the next call.

        It starts from the root each time, since a folder on the way may have been moved out of the store.
        """
        self._keep(self.root)
        for name in filter(None, folder.split("/")):
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=self._last)
                    os.fsync(self._last)
            self._keep(os.open(name, _FOLDER, dir_fd=self._last))
        return self._last

    def walk(self, folder: str, depth: int | None = None) -> Iterator[Page]:
        """It and the folders below it, as far as they are there. An empty one gives an empty page."""
        with suppress(FileNotFoundError):
            yield from _walk(self.at(folder), folder, depth)

    def _keep(self, descriptor: int) -> None:
        if self._last != self.root:
            os.close(self._last)
        self._last = descriptor


def _walk(descriptor: int, folder: str, depth: int | None) -> Iterator[Page]:
    with suppress(FileNotFoundError), os.scandir(descriptor) as listing:
        items: Sequence[os.DirEntry[str]] = ()
        for items in itertools.batched(listing, PAGE, strict=False):
            yield folder, items
            for name in (
                [item.name for item in items if item.is_dir(follow_symlinks=False)] if depth != 0 else ()
            ):
                # A disk's lost+found is for root alone.
                if folder or name != "lost+found":
                    yield from _walk_into(descriptor, folder, name, depth and depth - 1)
        if not items:
            yield folder, items


def _walk_into(parent: int, folder: str, name: str, depth: int | None) -> Iterator[Page]:
    try:
        descriptor = os.open(name, _FOLDER, dir_fd=parent)
    except FileNotFoundError:
        return
    except OSError as error:
        error.filename = folder + name
        raise
    try:
        yield from _walk(descriptor, f"{folder}{name}/", depth)
    finally:
        os.close(descriptor)
