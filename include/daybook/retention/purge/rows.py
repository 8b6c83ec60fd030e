"""Deletes the rows of one range. A row that cannot go holds up no other."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from string.templatelib import Template
from typing import Literal

import psycopg
from psycopg import errors

from daybook.ledger.database import Connection, cause, scalar
from daybook.ledger.retention import failures, run_state
from daybook.ledger.states import FailureReason
from daybook.retention.purge import guards
from daybook.retention.purge.locking import BatchLocks, TooMuchBelow, most_below
from daybook.retention.purge.object_notes import Notes
from daybook.retention.purge.pace import KEY_RETRIES
from daybook.retention.purge.ranges import KeyRange
from daybook.retention.purge.removal import record_unnamed, remove_rows
from daybook.retention.purge.session import PurgeSession
from daybook.retention.purge.staging import ArchiveFiles, archiving
from daybook.retention.purge.steps import Steps, why_no_steps
from daybook.retention.purge.widths import TooWide, require_fit
from daybook.retention.selection import large_objects
from daybook.retention.selection.edges import Edge
from daybook.retention.selection.hold_checks import require_held_rows
from daybook.retention.selection.protection import Protection
from daybook.retention.selection.target import EVERY_ROW, Target
from daybook.stores.interface import Failure, Unavailable

# After this many lock time-outs in one batch, more than a few rows are locked. The rest waits its turn.
MOST_LOCK_WAITS = 40
_BUSY = (errors.LockNotAvailable, errors.DeadlockDetected, errors.SerializationFailure)
_SLOW = (errors.QueryCanceled, errors.ProgramLimitExceeded)


@dataclass
class Batch:
    """The keys of one transaction, and what became of them."""

    keys: list[str]
    key_range: KeyRange
    is_last: bool
    gone: list[str] = field(default_factory=list)
    busy: list[str] = field(default_factory=list)
    failures: dict[str, Failure] = field(default_factory=dict)
    store_seconds: float = 0


class RowPurger:
    counted_at_claim = False

    def __init__(self, session: PurgeSession, target: Target) -> None:
        self.session, self.target = session, target
        self._locks = BatchLocks(target)
        self._left_to_the_delete = list(self._locks.left_to_the_delete)
        if target.table.key_is_unique:
            # These are costly, and were true a moment ago.
            self._left_to_the_delete += ["within_period", "among_last"]

    def untried(self, protection: Protection, among: Template = EVERY_ROW) -> Template:
        failed = self.target.was_given_up(self.session.run.id)
        return t"({self.target.eligible(protection, among):q} and not {failed:q})"

    def take_all(self, conn: Connection, ranges: Iterator[KeyRange], one_at_a_time: bool) -> None:
        self.session.pool.run(conn, ranges, self.take, one_at_a_time)

    def take(self, conn: Connection, key_range: KeyRange) -> None:
        if not (self._needs_no_keys and self._take_whole(conn, key_range)):
            self.in_batches(
                conn,
                self.candidates(conn, key_range.condition),
                key_range,
                lambda batch: self.delete(conn, batch),
            )
        key_range.cursor.finish(key_range)

    def candidates(self, conn: Connection, among: Template) -> list[str]:
        with self.session.gate.reading(conn):
            return self.keys_where(conn, self.untried(self.session.gate.protection, among))

    def in_batches(
        self, conn: Connection, keys: list[str], key_range: KeyRange, step: Callable[[Batch], None]
    ) -> list[str]:
        """Run a transaction on the keys, halving them to find those that it fails on.

        Returns the keys that are still to be settled: they were locked, or the store kept their object.
        """
        session, unsettled = self.session, []
        if session.request_notes:
            session.request_notes.take(conn, keys)
        pending, lock_waits, tries = [keys] if keys else [], 0, 0
        while pending:
            try:
                batch = session.throttle.retrying(
                    partial(_tried, step, keys := pending.pop(), key_range, not pending)
                )
            except TooWide as wide:
                cut = min(wide.fitting, len(keys) // 2)
                pending += [keys[cut:], keys[:cut]]
                session.stops.check()
                continue
            except psycopg.Error as error:
                if (trouble := self._trouble(error, len(keys))) is None:
                    raise
                lock_waits += trouble == "busy"
                if len(keys) > 1 and lock_waits <= MOST_LOCK_WAITS:
                    middle = len(keys) // 2
                    pending += [keys[middle:], keys[:middle]]
                elif trouble == "busy" or len(keys) > 1:
                    key_range.clean = False
                    unsettled += keys
                else:
                    advice = why_no_steps(self.target) if trouble == "too_slow" else ""
                    self.give_up(conn, key_range, trouble, {keys[0]: cause(error)[:300] + advice})
                session.stops.check()
                continue
            tries = 0 if batch.gone else tries
            again = [
                key for key, failure in batch.failures.items() if failure.passing and tries < KEY_RETRIES
            ]
            lasting = {key: batch.failures[key].message for key in batch.failures.keys() - again}
            self.give_up(conn, key_range, "store", lasting)
            unsettled += [*batch.busy, *lasting]
            key_range.clean &= not batch.busy
            if again:
                session.throttle.back_off(tries)
                pending, tries = [*pending, again], tries + 1
        return unsettled

    def give_up(
        self, conn: Connection, key_range: KeyRange, reason: FailureReason, messages: dict[str, str]
    ) -> None:
        if messages:
            key_range.clean = False
            with self.session.gate.bookkeeping(conn):
                failures.record(conn, self.session.run.id, reason, messages)
                run_state.count(
                    conn, self.session.run.id, attempted=0 if self.counted_at_claim else len(messages)
                )
            self.session.counters.add(0, given_up=len(messages))

    def delete(self, conn: Connection, batch: Batch) -> None:
        """A record with too much below it for one transaction loses that first, in steps."""
        try:
            self._delete(conn, batch, most_below(len(batch.keys)))
        except (TooMuchBelow, errors.QueryCanceled) as error:
            if len(set(batch.keys)) > 1 or not self.target.cascade.changes:
                if isinstance(error, TooMuchBelow):
                    raise TooWide(len(batch.keys) // 2) from None
                raise
            if self.steps(conn, batch).take_all():
                self._delete(conn, batch, None)

    def _delete(self, conn: Connection, batch: Batch, most: int | None) -> None:
        """Lock, check again, and delete. Nothing is visible until the objects and the archive are done."""
        session, target, started = self.session, self.target, time.monotonic()
        self._measure(conn, self._among(batch, batch.keys))
        with archiving(conn, session, target) as (protection, archive_files):
            wanted = target.eligible(protection, self._among(batch, batch.keys), self._left_to_the_delete)
            locked = self.lock(conn, batch, wanted)
            if not target.table.key_is_unique:
                # Rows go by their key, so one that was skipped would go with its twin.
                skipped = set(self.keys_where(conn, t"{wanted:q} and not {self._locks.is_ours:q}"))
                locked = [key for key in locked if key not in skipped]
            leaves = self._locks.below(conn, protection, self._among(batch, locked), most)
            batch.gone = self._delete_locked(conn, batch, locked, protection, archive_files, leaves)
            suppressed = []
            if left := set(batch.keys).difference(batch.gone, batch.failures, batch.busy):
                still = self.keys_where(conn, target.eligible(protection, self._among(batch, list(left))))
                suppressed = list(set(still) & set(locked))
                batch.busy += set(still) - set(locked)
            failures.record(
                conn, session.run.id, "refused", dict.fromkeys(suppressed, "a trigger kept the row")
            )
            batch.key_range.clean &= not (suppressed or batch.busy)
            self.settled(conn, batch)
            attempted = 0 if self.counted_at_claim else len(batch.gone) + len(suppressed)
            moved = (
                batch.key_range.cursor.if_settled(batch.key_range)
                if batch.is_last and not batch.failures
                else None
            )
            run_state.count(conn, session.run.id, attempted, len(batch.gone), moved)
        session.counters.add(len(batch.gone), given_up=len(suppressed))
        session.pace.took(time.monotonic() - started - batch.store_seconds)

    def keys_where(self, conn: Connection, condition: Template, locking: Template = t"") -> list[str]:
        target = self.target
        keys: list[str] = scalar(
            conn,
            t"select array(select {target.key:q} from {target.table.id:i} where {condition:q}{locking:q})",
        )
        return keys

    def lock(self, conn: Connection, batch: Batch, eligible: Template) -> list[str]:
        """`eligible` is true only for rows of the batch."""
        return self.keys_where(conn, eligible, t" for update skip locked")

    def object_notes(self, conn: Connection, batch: Batch, going: list[str], protection: Protection) -> Notes:
        """Settles which objects of these rows must stay. It may take rows out of `going`."""
        return {}

    def remove_objects(self, conn: Connection, batch: Batch, going: list[str]) -> dict[str, Failure]:
        return {}

    def steps(self, conn: Connection, batch: Batch) -> Steps:
        """For the batch's one record."""
        return Steps(conn, self.session, self.target, batch.keys[0])

    def settled(self, conn: Connection, batch: Batch) -> None:
        """Bookkeeping that commits with the rows that went."""

    def _among(self, batch: Batch, keys: list[str]) -> Template:
        """The range says where to look, since an identity may have no index and a long list of keys is dear.

        A claim's rows may have left their range, and that of requests is such a list itself.
        """
        if self.counted_at_claim or self.target.requests:
            return self.target.among(keys)
        return t"({self.target.among(keys):q} and {batch.key_range.condition:q})"

    def _delete_locked(
        self,
        conn: Connection,
        batch: Batch,
        locked: list[str],
        protection: Protection,
        archive_files: ArchiveFiles | None,
        leaves: list[Edge],
    ) -> list[str]:
        session, target, going = self.session, self.target, list(locked)
        conn.execute("savepoint daybook_batch")
        # The delete comes first, as a trial: the bytes stay if the database would refuse it.
        while going:
            notes = self.object_notes(conn, batch, going, protection)
            eligible = target.eligible(protection, self._among(batch, going))
            linked = large_objects.named_by(conn, target, eligible)
            deleted_before = guards.deleted_so_far(conn, target)
            removed = remove_rows(conn, session.run.id, target, eligible, archive_files, notes, leaves=leaves)
            by_triggers = guards.deleted_by_triggers(conn, target, protection, deleted_before, removed)
            guards.require_all_taken(removed)
            guards.require_same_schema(conn, target)
            require_held_rows(conn, target, protection)
            if removed.count == len(going):
                large_objects.require_unlinked(conn, target, linked)
                record_unnamed(conn, session.run.id, target, by_triggers)
                if archive_files:
                    archive_files.write(removed.count, removed.lines)
                if not (left := self.remove_objects(conn, batch, going)):
                    return going
                batch.failures |= left
            conn.execute("rollback to daybook_batch")
            going = [key for key in removed.keys if key not in batch.failures]
        if archive_files:
            archive_files.write(0, {})
        return []

    @property
    def _needs_no_keys(self) -> bool:
        """Whether nothing can quietly skip a row, or must be noted for it."""
        target = self.target
        # A row that is locked as another's child would pass for one that was locked with its own children.
        reaches_itself = any(table.root_oid == target.table.root_oid for table in target.cascade.changes)
        return not (self._locks.each_row_matters or target.tombstone or target.requests or reaches_itself)

    def _take_whole(self, conn: Connection, key_range: KeyRange) -> bool:
        """All of the range in one transaction. False where that was undone, and it must go by its keys."""
        session, target, started = self.session, self.target, time.monotonic()
        try:
            self._measure(conn, key_range.condition)
            with archiving(conn, session, target) as (protection, archive_files):
                among, leaves = key_range.condition, []
                if self._locks.are_needed(conn, protection):
                    among, count = self._locks.on_range(conn, protection, among)
                    leaves = self._locks.below(conn, protection, among, most_below(count))
                eligible = target.eligible(protection, among)
                removed = remove_rows(
                    conn, session.run.id, target, eligible, archive_files, {}, name_keys=False, leaves=leaves
                )
                guards.require_all_taken(removed)
                guards.require_same_schema(conn, target)
                require_held_rows(conn, target, protection)
                if archive_files:
                    archive_files.write(removed.count, removed.lines)
                run_state.count(
                    conn, session.run.id, removed.count, removed.count, key_range.cursor.if_settled(key_range)
                )
        except Unavailable, TooWide, TooMuchBelow:
            return False
        except psycopg.Error as error:
            if self._trouble(error, session.pace.size) is None:
                raise
            return False
        session.counters.add(removed.count)
        session.pace.took(time.monotonic() - started)
        return True

    def _measure(self, conn: Connection, condition: Template) -> None:
        if self.session.plan.archive:
            with self.session.gate.bookkeeping(conn):
                require_fit(conn, self.target, condition)

    def _trouble(self, error: psycopg.Error, size: int) -> FailureReason | Literal["busy"] | None:
        """What kind of trouble some of the rows caused, or None where the fault is not theirs."""
        if isinstance(error, _BUSY):
            return "busy"
        if isinstance(error, _SLOW):
            self.session.pace.timed_out(size)
            return "too_slow"
        return "refused" if is_refusal(error, self.target) else None


def is_refusal(error: psycopg.Error, target: Target) -> bool:
    # A trigger may raise any code, but its error has a context.
    by_trigger = target.triggers and error.diag.context and not isinstance(error, psycopg.OperationalError)
    return bool(by_trigger) or isinstance(error, psycopg.IntegrityError)


def _tried(step: Callable[[Batch], None], keys: list[str], key_range: KeyRange, is_last: bool) -> Batch:
    batch = Batch(keys, key_range, is_last)
    step(batch)
    return batch
