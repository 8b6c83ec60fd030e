"""One batch's keys may lie all over a store, so the batches in flight share the pages of one listing."""

import itertools
import threading
from collections.abc import Callable, Set
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

from daybook.retention.stopping import Stopped
from daybook.stores.interface import Entry, Resolved, Store

_BETWEEN_CHECKS = 10_000


@dataclass
class _Round:
    keys: set[str] = field(default_factory=set)
    answers: Future[Resolved] = field(default_factory=Future)


class SharedListing:
    """A listing that has begun takes no more keys, so it has every version that was there at the claim."""

    def __init__(self, store: Store, heed: Callable[[], None]) -> None:
        self._store, self._heed = store, heed
        self._next, self._claiming = _Round(), 0
        self._lock = threading.Lock()

    def after(self, claim: Callable[[], Set[str]]) -> Resolved:
        """For some of the keys that `claim` returns. Of the threads that are claiming, the last one lists."""
        with self._lock:
            ours, self._claiming = self._next, self._claiming + 1
        keys: Set[str] = set()
        try:
            keys = claim()
        finally:
            with self._lock:
                ours.keys.update(keys)
                self._claiming -= 1
                if is_last := not self._claiming:
                    self._next = _Round()
            if is_last:
                self._list(ours)
        answers = ours.answers.result()
        return {key: answers[key] for key in keys if key in answers}

    def _list(self, ours: _Round) -> None:
        answers: dict[str, Entry | None] = {}
        try:
            # A run that is stopping still finishes the batches in flight, and those look up what is missing.
            with suppress(Stopped):
                for keys in itertools.batched(sorted(ours.keys), _BETWEEN_CHECKS, strict=False):
                    answers |= self._store.resolve_by_pages(keys)
                    self._heed()
        except BaseException as error:
            ours.answers.set_exception(error)
        else:
            ours.answers.set_result(answers)
