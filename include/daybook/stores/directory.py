"""Files under one directory. No symbolic link below it is ever followed."""

import errno
import itertools
import math
import os
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from daybook.common.errors import DaybookError, Refused
from daybook.stores.addresses import is_simple, with_folders
from daybook.stores.interface import PAGE, BadKey, Entry, Failure, Store
from daybook.stores.open_folders import OpenFolders
from daybook.stores.unlinking import microseconds, modified_at, unlink

# A local disk needs far less for a page of files. On a slow one, threads stop waiting and work side by side.
LONGEST_TURN = 0.1
FOLDERS_A_TURN = 16
# Syncing or removing a folder waits for the disk, which answers many such requests at once.
WAITS_IN_FLIGHT = 8
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


class DirectoryStore(Store):
    def __init__(self, url: str, *arguments: Any) -> None:
        super().__init__(url, *arguments)
        self._root = url.removeprefix("file://")
        self._identity: tuple[int, int] | None = None
        self._emptied: set[str] = set()
        self._in_use, self._going, self._folders_lock = Counter[str](), Counter[str](), threading.Condition()
        self._turn, self._turn_ends = threading.Lock(), 0.0
        self._waits = ThreadPoolExecutor(WAITS_IN_FLIGHT)

    def key_of(self, value: str) -> str:
        if is_simple(value):
            return value
        key = self._inside(value)
        parts = [part for part in key.split("/") if part not in ("", ".")]
        if not parts:
            raise BadKey(f"{key!r} is not a file inside {self.url}")
        return "/".join(parts)

    def check(self) -> None:
        if not Path(self._root).is_dir() or not os.access(self._root, os.R_OK | os.X_OK):
            raise Refused(f"{self.url} is not a directory that this worker can read. Is the disk mounted?")
        with self._explained():
            self._require_same(Path(self._root).stat())

    def entries(self, depth: int | None = None) -> Iterator[Entry]:
        self.check()
        with self._explained(), self._opened() as opened:
            for folder, items in opened.walk("", depth):
                yield from self._files_in_turn(folder, items)
        self.check()

    def older(
        self, before: datetime, matches: Callable[[str], bool], depth: int | None
    ) -> Iterator[list[Entry]]:
        self.check()
        page, read = list[Entry](), 0
        with self._explained(), self._opened() as opened:
            for folder, items in opened.walk("", depth):
                page += self._files_in_turn(
                    folder, [item for item in items if matches(folder + item.name)], before
                )
                if (read := read + len(items)) >= PAGE:
                    yield page
                    page, read = [], 0
        self.check()
        yield page

    def under(self, folder: str) -> Iterator[Entry]:
        try:
            with self._opened() as opened:
                for inner, items in opened.walk(folder):
                    yield from _files(inner, items) if items else [Entry(inner)]
        except OSError as error:
            if error.errno in (errno.ENOTDIR, errno.ELOOP):
                raise BadKey(f"{folder!r} is a file or a link, or is behind one") from None
            raise BadKey(f"{folder!r} cannot be listed: {error.strerror}") from None

    def links(self, depth: int | None = None) -> dict[str, list[str]]:
        root, found = Path(self._root).resolve(), dict[str, list[str]]()
        with self._explained(), self._opened() as opened:
            for folder, items in opened.walk("", depth):
                for item in items:
                    if item.is_symlink() and (
                        target := Path(root, folder, item.name).resolve()
                    ).is_relative_to(root):
                        found.setdefault("/".join(target.relative_to(root).parts), []).append(
                            folder + item.name
                        )
        return found

    def each[T, Result](self, ask: Callable[[T], Result], items: Iterable[T]) -> Iterator[Result]:
        for some in itertools.batched(items, FOLDERS_A_TURN, strict=False):
            with self._in_turn():
                results = list(map(ask, some))
            yield from results

    def find(self, keys: Collection[str]) -> dict[str, Entry]:
        self.check()
        found = {}
        with self._in_turn(), self._explained(), self._opened() as opened:
            for folder, names in _by_folder(keys).items():
                descriptor = None
                for key, name in names:
                    try:
                        descriptor = descriptor or opened.at(folder)
                        found[key] = _entry(key, os.lstat(name, dir_fd=descriptor))
                    except OSError as error:
                        # What cannot be looked at may well be there.
                        found |= {} if error.errno in _NOT_THERE else {key: Entry(key)}
        return found

    def remove(
        self,
        entries: Collection[Entry],
        still_locked: Callable[[], object] = lambda: None,
        prune: Callable[[], set[str]] = set,
    ) -> dict[str, Failure]:
        """`prune` runs before the folders are synced, and returns those that have gone."""
        self.check()
        expected = {entry.key: entry.modified for entry in entries}
        folders, failures, emptied = _by_folder(expected), dict[str, Failure](), set[str]()
        with self._in_turn(), self._explained(), self._opened() as opened, self._using(folders, emptied):
            for folder, names in folders.items():
                try:
                    descriptor = opened.at(folder)
                except FileNotFoundError:
                    continue
                except OSError as error:
                    failures |= {key: _unreachable(error) for key, _ in names}
                    continue
                for key, name in names:
                    self.before_call()
                    try:
                        if name and (failure := unlink(name, descriptor, expected[key], still_locked)):
                            failures[key] = failure
                        else:
                            emptied.add(folder)
                    except FileNotFoundError:
                        continue
        # A power cut must not bring back a file whose row is gone.
        for unsynced, why in self._sync(folders, prune()):
            failures = {key: why for key in expected if f"/{key}".startswith(f"/{unsynced}")} | failures
        self.check()
        return failures

    def remove_with_folders(
        self, entries: Collection[Entry], still_locked: Callable[[], object], spared: Collection[str]
    ) -> dict[str, Failure]:
        return self.remove(entries, still_locked, lambda: self._prune(spared))

    def remove_emptied_folders(self, spared: Collection[str], gone: Iterable[str] = ()) -> None:
        with self._folders_lock:
            self._emptied.update(_by_folder(gone))
        self._prune(spared)

    def write(self, key: str, content: bytes) -> None:
        self.check()
        self.before_call()
        folder, _, name = key.rpartition("/")
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW
        with self._explained(), self._opened() as opened:
            descriptor = opened.at(folder, create=True)
            with os.fdopen(os.open(name, flags, 0o640, dir_fd=descriptor), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file)
            os.fsync(descriptor)

    def read(self, key: str) -> bytes:
        with self._explained():
            return Path(self._root, key).read_bytes()

    def _require_same(self, root: os.stat_result) -> None:
        """An unmount leaves an empty directory of the same name, in which every file looks gone."""
        self._identity = self._identity or (root.st_dev, root.st_ino)
        if self._identity != (root.st_dev, root.st_ino):
            raise Refused(f"{self.url} is no longer the directory that it was. Is the disk still mounted?")

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        """Threads that all make quick system calls spend their time passing the interpreter's lock."""
        if is_ours := self._turn.acquire(timeout=max(0, self._turn_ends - time.monotonic())):
            self._turn_ends = time.monotonic() + LONGEST_TURN
        try:
            yield
        finally:
            if is_ours:
                self._turn.release()

    def _files_in_turn(
        self, folder: str, items: Iterable[os.DirEntry[str]], before: datetime | None = None
    ) -> list[Entry]:
        with self._in_turn():
            return _files(folder, items, before)

    @contextmanager
    def _using(self, folders: Collection[str], emptied: set[str]) -> Iterator[None]:
        """Keeps another batch from removing a folder into which a file may have to be put back."""
        ours = Counter(list(folders))
        with self._folders_lock:
            self._folders_lock.wait_for(lambda: self._going.keys().isdisjoint(ours))
            self._in_use += ours
        try:
            yield
        finally:
            with self._folders_lock:
                self._in_use -= ours
                self._emptied |= emptied

    def _prune(self, spared: Collection[str]) -> set[str]:
        """Removes the emptied folders, and each parent that this leaves empty. Returns all that went."""
        with self._folders_lock:
            emptied, self._emptied, gone = self._emptied, set(), set[str]()
        while folders := sorted(folder for folder in emptied if folder and f"{folder}/" not in spared):
            with self._unused(folders) as unused:
                removed = list(itertools.compress(unused, self._side_by_side(self._remove_if_empty, unused)))
            gone.update(removed)
            emptied = {folder.rpartition("/")[0] for folder in removed}
        return gone

    @contextmanager
    def _unused(self, folders: Collection[str]) -> Iterator[list[str]]:
        """Yields those that no batch is using, and keeps it so. The others are left to their batch."""
        with self._folders_lock:
            self._emptied.update(self._in_use.keys() & folders)
            ours = Counter(folder for folder in folders if folder not in self._in_use)
            self._going += ours
        try:
            yield list(ours)
        finally:
            with self._folders_lock:
                self._going -= ours
                self._folders_lock.notify_all()

    def _remove_if_empty(self, opened: OpenFolders, folder: str) -> bool:
        """The system refuses a folder that has anything in it, so a writer's file is never lost."""
        self.before_call()
        parent, _, name = folder.rpartition("/")
        try:
            os.rmdir(name, dir_fd=opened.at(parent))
        except OSError as error:
            return error.errno == errno.ENOENT
        return True

    def _sync(self, folders: Iterable[str], gone: set[str]) -> Iterator[tuple[str, Failure]]:
        """Yields those that fail, each with its slash. The folder above answers for one that has gone."""
        by_depth = defaultdict(list)
        staying = {above for each in folders for above in with_folders(each)} - gone
        for folder in ["", *sorted(f"{each}/" for each in staying)]:
            by_depth[folder.count("/")].append(folder)
        # The deepest come first, since another batch may remove one meanwhile.
        for _, level in sorted(by_depth.items(), reverse=True):
            outcomes = zip(level, self._side_by_side(_sync_one, level), strict=True)
            yield from ((folder, failure) for folder, failure in outcomes if failure)

    def _side_by_side[T](self, work: Callable[[OpenFolders, str], T], folders: Sequence[str]) -> list[T]:
        def each(share: Iterable[str]) -> list[T]:
            with self._explained(), self._opened() as opened:
                return [work(opened, folder) for folder in share]

        shares = itertools.batched(folders, len(folders) // WAITS_IN_FLIGHT + 1, strict=False)
        return list(itertools.chain.from_iterable(self._waits.map(each, shares)))

    def _opened(self) -> OpenFolders:
        opened = OpenFolders(self._root)
        try:
            self._require_same(os.fstat(opened.root))
        except BaseException:
            opened.close()
            raise
        return opened

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DaybookError(f"{self.url}: {error}.") from None


def _sync_one(opened: OpenFolders, folder: str) -> Failure | None:
    try:
        os.fsync(opened.at(folder))
    except OSError as error:
        return None if error.errno in _NOT_THERE else _unreachable(error)
    return None


def _files(folder: str, items: Iterable[os.DirEntry[str]], before: datetime | None = None) -> list[Entry]:
    files, limit = [], microseconds(before) * 1000 if before else math.inf
    for item in items:
        try:
            if (
                item.is_file(follow_symlinks=False)
                and (status := item.stat(follow_symlinks=False)).st_mtime_ns < limit
            ):
                files.append(_entry(folder + item.name, status))
        except FileNotFoundError:
            continue
    return files


def _by_folder(keys: Iterable[str]) -> dict[str, list[tuple[str, str]]]:
    folders = defaultdict(list)
    for key in sorted(keys):
        folder, _, name = key.rpartition("/")
        folders[folder].append((key, name))
    return folders


def _entry(key: str, status: os.stat_result) -> Entry:
    return Entry(key, modified_at(status), status.st_size)


def _unreachable(error: OSError) -> Failure:
    why = "it is behind a link, or under a file" if isinstance(error, NotADirectoryError) else error
    return Failure(f"cannot be reached: {why}")
