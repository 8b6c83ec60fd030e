"""Objects under one prefix of a bucket, on S3 or a compatible server."""

import bisect
import itertools
import re
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Literal

from daybook.common.errors import Refused
from daybook.common.services import Services
from daybook.stores.interface import BadKey, Entry, Failure, Resolved, Store, Unavailable
from daybook.stores.s3_client import PASSING, BucketClient, Rejected, md5

PAGE = 1000
LOOKUPS_IN_FLIGHT = 32
# Looking up one key costs about as much as reading this many items of a listing.
ITEMS_A_LOOKUP = 50
# Many keys are cut into ranges, which are listed side by side. A short page shows whether that pays.
RANGES_IN_FLIGHT, LEAST_IN_A_RANGE = 8, 250
FIRST_PAGE, FEWEST_TO_LIST = 100, 8
# How many entries are listed, at most, to learn which keys are folders without asking about each.
FOLDER_BUDGET = 3000

_ABSENT = {"NoSuchKey", "NoSuchVersion"}
# XML cannot carry these, or parsers change them, so such a key goes in a request's path.
_UNSAFE_IN_XML = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]|^\s|\s$")
# Some servers fail to list by a prefix that has one of these.
_CONTROL = re.compile(r"[\x00-\x1f]")
_ONLY_HIDDEN = Failure("the bucket turns out to keep versions, so the delete only hid it. Run again")

type _Target = dict[str, str]


class S3Store(Store):
    def __init__(
        self,
        url: str,
        connection: str | None,
        services: Services,
        before_call: Callable[[], None],
        addresses: Collection[str],
    ) -> None:
        self._prefix = url.removeprefix("s3://").partition("/")[2]
        self._client = BucketClient(url, connection, services, before_call)
        self.endpoint = self._client.endpoint
        super().__init__(url, connection, services, before_call, addresses)
        self._lookups = ThreadPoolExecutor(LOOKUPS_IN_FLIGHT)
        self._deletes_in_bulk = True
        self._subfolders: dict[str, set[str]] = {}
        self._folder_budget, self._listing_folders = FOLDER_BUDGET, threading.Lock()

    def key_of(self, value: str) -> str:
        key = self._inside(value)
        if len((self._prefix + key).encode()) > 1024:
            raise BadKey(f"{key[:40]!r}... is longer than S3's 1,024 bytes")
        return key

    def check(self) -> None:
        self._page("", size=1)

    def entries(self, depth: int | None = None) -> Iterator[Entry]:
        token: dict[str, str] = {}
        folders = {"Delimiter": "/"} if depth == 0 else {}
        while True:
            page = self._client.patiently("list_objects_v2", Prefix=self._prefix, **folders, **token)
            for item in page.get("Contents", ()):
                # Consoles make folders out of empty objects that end in a slash.
                if not item["Key"].endswith("/"):
                    yield Entry(item["Key"].removeprefix(self._prefix), item["LastModified"], item["Size"])
            if not page.get("IsTruncated"):
                return
            token = {"ContinuationToken": page["NextContinuationToken"]}

    def under(self, folder: str) -> Iterator[Entry]:
        if _CONTROL.search(folder):
            raise BadKey(f"{folder!r} has a control character, so it cannot be listed")
        items, rest = self._page(folder, PAGE)
        while rest and items:
            # The last key waits: it may have more versions, and some servers cannot list after an absent key.
            last = max(item["Key"] for item in items)
            yield from _entries([item for item in items if item["Key"] != last], self.keeps_versions)
            resume = rest | {"KeyMarker": self._prefix + last} if rest["VersionIdMarker"] else None
            more, rest = self._page(folder, PAGE, after=last, resume=resume)
            if rest and not more:
                break
            items = [item for item in items if item["Key"] == last] + more
        if rest:
            raise Unavailable(f"{self.url} answered with an empty page of {folder!r}.")
        yield from _entries(items, self.keeps_versions)

    def each[T, Result](self, ask: Callable[[T], Result], items: Iterable[T]) -> Iterator[Result]:
        return self._lookups.map(ask, items)

    def find(self, keys: Collection[str]) -> dict[str, Entry]:
        odd = set(filter(_UNSAFE_IN_XML.search, keys))
        answers = dict(zip(odd, self._lookups.map(self._look_up_odd, odd), strict=True))
        answers |= self.resolve_by_pages(keys)
        pending = sorted(set(keys) - answers.keys())
        answers |= zip(pending, self._lookups.map(self._look_up, pending), strict=True)
        return {key: entry for key, entry in answers.items() if entry}

    def folders(self, keys: Collection[str], thorough: bool = True) -> set[str]:
        if thorough:
            keys = [key for key in keys if not _CONTROL.search(key)]
            below = self._lookups.map(lambda key: self._page(key.removesuffix("/") + "/", size=2)[0], keys)
            return {
                key
                for key, items in zip(keys, below, strict=True)
                if any(item["Key"] != key for item in items)
            }
        with self._listing_folders:
            return {key for key in keys if key in self._folders_in(key[: key.rfind("/") + 1])}

    def resolve(self, keys: Collection[str]) -> dict[str, Entry]:
        return self.find(keys) if self.keeps_versions else super().resolve(keys)

    def resolve_by_pages(self, keys: Collection[str]) -> Resolved:
        usual = sorted(set(itertools.filterfalse(_UNSAFE_IN_XML.search, keys)))
        ranges = itertools.batched(
            usual, max(len(usual) // RANGES_IN_FLIGHT + 1, LEAST_IN_A_RANGE), strict=False
        )
        return {
            key: entry for each in self._lookups.map(self._list_range, ranges) for key, entry in each.items()
        }

    def remove(
        self, entries: Collection[Entry], still_locked: Callable[[], object] = lambda: None
    ) -> dict[str, Failure]:
        if self._versioning == "hidden" and self._shows_versions:
            raise Refused(
                f"{self.url} keeps versions, and this role may not list them. "
                "Grant s3:ListBucketVersions and s3:DeleteObjectVersion."
            )
        silent = Failure("the store does not say which versions it has, so they cannot be removed")
        failures = {self._prefix + entry.key: silent for entry in entries if entry.unlisted}
        covered, covers = list[_Target](), list[_Target]()
        for entry in entries:
            target = {"Key": self._prefix + entry.key}
            covered += [target | {"VersionId": version} for version in entry.versions]
            covers += [target | {"VersionId": version} for version in entry.covers]
            covers += [] if entry.versions or entry.covers else [target]
        for targets in (covered, covers):
            failures |= self._remove_all([t for t in targets if t["Key"] not in failures], still_locked)
        return {key.removeprefix(self._prefix): failure for key, failure in failures.items()}

    def write(self, key: str, content: bytes) -> None:
        self._client.call("put_object", Key=self._prefix + key, Body=content, ContentMD5=md5(content))

    def read(self, key: str) -> bytes:
        content: bytes = self._client.patiently("get_object", Key=self._prefix + key)["Body"].read()
        return content

    @property
    def keeps_versions(self) -> bool:
        return self._versioning == "listed"

    @cached_property
    def _versioning(self) -> Literal["none", "listed", "hidden"]:
        """Suspended versioning counts, since the old versions are still there."""
        if (answer := self._if_allowed("get_bucket_versioning")) is not None:
            return "listed" if "Status" in answer else "none"
        page = self._if_allowed("list_object_versions", Prefix=self._prefix, MaxKeys=1) or {}
        # A server that ignores the question answers with nothing, however much it holds.
        return "listed" if page.get("Versions") or page.get("DeleteMarkers") else "hidden"

    @cached_property
    def _shows_versions(self) -> bool:
        """An object may give away its version. So may deleting a key that never was, which risks nothing."""
        for item in self._page("", size=1)[0]:
            with suppress(Rejected):
                if _is_of_a_version(self._client.call("head_object", Key=self._prefix + item["Key"])):
                    return True
        key = f"{self._prefix}.daybook-probe-{uuid.uuid4().hex}"
        try:
            reply = self._client.call("delete_object", Key=key)
        except Rejected as error:
            if error.code in _ABSENT:
                return False
            raise
        if version := reply.get("VersionId"):
            with suppress(Rejected):
                self._client.call("delete_object", Key=key, VersionId=version)
        return _is_of_a_version(reply)

    def _if_allowed(self, operation: str, **params: object) -> Any:
        try:
            return self._client.patiently(operation, **params)
        except Rejected as error:
            if error.unsupported or error.denied:
                return None
            raise

    def _folders_in(self, parent: str) -> Collection[str]:
        token: dict[str, str] = {}
        is_new = parent not in self._subfolders and not _CONTROL.search(parent)
        while (token or is_new) and self._folder_budget > 0:
            is_new = False
            page = self._client.patiently(
                "list_objects_v2", Prefix=self._prefix + parent, Delimiter="/", **token
            )
            found = [
                item["Prefix"].removeprefix(self._prefix)[:-1] for item in page.get("CommonPrefixes", ())
            ]
            self._subfolders.setdefault(parent, set()).update(found)
            self._folder_budget -= max(ITEMS_A_LOOKUP, len(found) + len(page.get("Contents", ())))
            token = {"ContinuationToken": page["NextContinuationToken"]} if page.get("IsTruncated") else {}
        return self._subfolders.get(parent, ())

    def _list_range(self, keys: Sequence[str]) -> Resolved:
        """Answers for some of these sorted keys, for as long as pages do so more cheaply than lookups."""
        answers: dict[str, Entry | None] = {}
        start, read, size = 0, 0, FIRST_PAGE
        while len(keys) - start >= FEWEST_TO_LIST:
            prefix = _shared_start(keys[start], keys[-1])
            after = max(keys[start][:-1], keys[start - 1] if start else "")
            items, rest = self._page(prefix, size, after if after > prefix else None)
            listed = [item["Key"] for item in items]
            # After an absent key some servers skip an item or list none. The last key may have more versions.
            first = min(listed, default=keys[-1]) if after > prefix else ""
            end = bisect.bisect_left(keys, max(listed, default=""), start) if rest else len(keys)
            covered = dict.fromkeys(keys[bisect.bisect_right(keys, first, start) : end])
            wanted = [item for item in items if item["Key"] in covered]
            answers |= covered | {entry.key: entry for entry in _entries(wanted, self.keeps_versions)}
            read += len(items)
            if end == start or read > len(answers) * ITEMS_A_LOOKUP:
                break
            # Reading an item is the costly part, so the last page is no longer than it needs to be.
            start, size = end, min(PAGE, (len(keys) - end) * read // end + FIRST_PAGE // 2)
        return answers

    def _look_up(self, key: str) -> Entry | None:
        # A listing needs no right to read the object, and tells a missing key from a missing bucket.
        items, rest = self._page(key, size=20 if self.keeps_versions else 1)
        # Servers differ in how they encode the marker that they hand back, so we name our own.
        while rest.get("VersionIdMarker") and all(item["Key"] == key for item in items):
            more, rest = self._page(key, resume=rest | {"KeyMarker": self._prefix + key})
            items += more
        entry = next((entry for entry in _entries(items, self.keeps_versions) if entry.key == key), None)
        if entry and self.keeps_versions and rest and all(item["Key"] == key for item in items):
            entry.unlisted = True
        return entry

    def _look_up_odd(self, key: str) -> Entry | None:
        """Some servers fail to list a key with a control character. That must hold up no other."""
        try:
            return self._look_up(key)
        except Unavailable:
            return Entry(key, unlisted=True)

    def _page(
        self, prefix: str, size: int = PAGE, after: str | None = None, resume: dict[str, Any] | None = None
    ) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """One page's items, and where the next would start (empty at the end)."""
        call, start = (
            ("list_object_versions", "KeyMarker")
            if self.keeps_versions
            else ("list_objects_v2", "StartAfter")
        )
        place = resume or ({start: self._prefix + after} if after else {})
        page = self._client.patiently(call, Prefix=self._prefix + prefix, MaxKeys=size, **place)
        items = [*page.get("Contents", ()), *page.get("Versions", ()), *page.get("DeleteMarkers", ())]
        rest = {"VersionIdMarker": page.get("NextVersionIdMarker")}
        for item in items:
            item["Key"] = item["Key"].removeprefix(self._prefix)
        return items, rest if page.get("IsTruncated") else {}

    def _remove_all(self, targets: list[_Target], still_locked: Callable[[], object]) -> dict[str, Failure]:
        bulk, single = list[_Target](), list[_Target]()
        for target in targets:
            (single if _UNSAFE_IN_XML.search(target["Key"]) else bulk).append(target)
        failures: dict[str, Failure] = {}
        for page in itertools.batched(bulk, PAGE, strict=False):
            try:
                if self._deletes_in_bulk:
                    failures |= self._remove_many(page, still_locked)
                    continue
            except Rejected as error:
                if not error.unsupported:
                    raise
                self._deletes_in_bulk = False
            single += page
        for page in itertools.batched(single, LOOKUPS_IN_FLIGHT, strict=False):
            answers = zip(page, self._lookups.map(partial(self._remove_one, still_locked), page), strict=True)
            failures |= {target["Key"]: failure for target, failure in answers if failure}
        return failures

    def _remove_many(
        self, targets: Collection[_Target], still_locked: Callable[[], object]
    ) -> dict[str, Failure]:
        reply = self._client.call("delete_objects", still_locked, Delete={"Objects": targets})
        errors, deleted = reply.get("Errors", ()), reply.get("Deleted", ())
        if not errors and not deleted:
            raise Unavailable(f"{self.url} answered DeleteObjects with an empty reply.")
        failures = {
            error["Key"]: Failure(
                f"{error.get('Code')}: {error.get('Message')}", error.get("Code") in PASSING
            )
            for error in errors
            if error.get("Code") not in _ABSENT
        }
        if not self.keeps_versions:
            failures |= {item["Key"]: _ONLY_HIDDEN for item in deleted if _is_of_a_version(item)}
        answers = itertools.chain(deleted, errors)
        answered = {
            (item.get("Key"), version) for item in answers for version in (item.get("VersionId"), None)
        }
        # Where a bucket never had versions, servers differ in whether they repeat the id "null".
        answered |= {(item.get("Key"), "null") for item in deleted if "VersionId" not in item}
        silence = Failure("the store's reply left this key out", passing=True)
        unanswered = (t["Key"] for t in targets if (t["Key"], t.get("VersionId")) not in answered)
        return dict.fromkeys(unanswered, silence) | failures

    def _remove_one(self, still_locked: Callable[[], object], target: _Target) -> Failure | None:
        if ".." in target["Key"].split("/"):
            return Failure("has a .. in its path, which a server may read as another key")
        try:
            reply = self._client.call("delete_object", still_locked, **target)
        except Unavailable as error:
            return Failure(str(error), passing=True)
        except Rejected as error:
            return None if error.code in _ABSENT else Failure(str(error))
        return _ONLY_HIDDEN if _is_of_a_version(reply) and not self.keeps_versions else None


def _is_of_a_version(reply: dict[str, Any]) -> bool:
    return bool(reply.get("DeleteMarker")) or reply.get("VersionId", "null") not in ("null", "")


def _shared_start(first: str, last: str) -> str:
    """Letter by letter: to S3, a key is no path."""
    pairs = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))
    return "".join(letter for letter, _ in pairs)


def _entries(items: list[dict[str, Any]], versioned: bool) -> Iterator[Entry]:
    by_key = defaultdict(list)
    for item in items:
        by_key[item["Key"]].append(item)
    for key, versions in by_key.items():
        named = [version for version in versions if version.get("VersionId")]
        # A delete marker has no size.
        covers = {v["VersionId"]: None for v in named if v.get("IsLatest") or "Size" not in v}
        yield Entry(
            key,
            max(version["LastModified"] for version in versions),
            sum(version.get("Size", 0) for version in versions),
            tuple(version["VersionId"] for version in named if version["VersionId"] not in covers),
            tuple(covers),
            unlisted=versioned and len(named) < len(versions),
            hidden=any(version.get("IsLatest") and "Size" not in version for version in versions),
        )
