"""Rows with objects, in phases: claim the rows, remove the objects, then let the rows go."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from string.templatelib import Template

import psycopg

from daybook.common.errors import DaybookError, LeaseLost
from daybook.ledger.database import Connection
from daybook.ledger.retention import claims, failures, run_state
from daybook.ledger.retention.claims import Claim
from daybook.retention.policy.rule import Rule
from daybook.retention.purge import guards
from daybook.retention.purge.claim_items import Claimed, up_to
from daybook.retention.purge.claim_purger import ClaimPurger
from daybook.retention.purge.claimed_rows import read_values, release, release_under_old_rule, stamp
from daybook.retention.purge.doomed_objects import MOST_LOCKED, keys_of
from daybook.retention.purge.key_order import ranges_by_object
from daybook.retention.purge.ranges import KeyRange
from daybook.retention.purge.rows import Batch, RowPurger
from daybook.retention.purge.session import PurgeSession
from daybook.retention.purge.shared_listing import SharedListing
from daybook.retention.purge.store_check import may_be_absent
from daybook.retention.purge.unclear_keys import Inspection
from daybook.retention.selection.objects_below import read_below, weights_below
from daybook.retention.selection.target import Target
from daybook.retention.stopping import Stopped
from daybook.stores.interface import Resolved

# About how many of their children's objects the records of one claim may have.
MOST_CLAIMED_BELOW = 5000
# How many batches a worker claims at once, where they share a listing of their versions.
MOST_CLAIMED_AHEAD = 5
# A version that is written after its listing would stay, so an older listing is made again.
LISTING_SECONDS = 30

type _Group = tuple[Template, bool]
"""A claim's worth of rows, and whether they go in steps."""


class ObjectPurger(RowPurger):
    def __init__(self, session: PurgeSession, target: Target) -> None:
        super().__init__(session, target)
        self._inspection = Inspection(session)

    def take_all(self, conn: Connection, ranges: Iterator[KeyRange], one_at_a_time: bool) -> None:
        session, storage, most_keys = self.session, self.session.plan.storage, self.target.objects.most_keys
        batches = (session.run.detail["planned"] - session.run.completed) / session.pace.by_time
        if (
            one_at_a_time
            or session.tuning.rate
            or not (storage and most_keys and batches > 1 and storage.store.keeps_versions)
        ):
            return super().take_all(conn, ranges, one_at_a_time)
        ranges = ranges_by_object(conn, session, self.target, self.untried(session.gate.protection))
        if most_keys == 1 or not self._has_one_group:
            return super().take_all(conn, ranges, one_at_a_time)
        # A row's other keys may still lie anywhere. The more rows are claimed, the fuller is each page.
        several = itertools.batched(
            ranges, min(math.ceil(batches / session.pace.workers), MOST_CLAIMED_AHEAD), strict=False
        )
        listing = SharedListing(storage.store, session.stops.check)
        return session.pool.run(conn, several, partial(self._take_several, listing))

    def take(self, conn: Connection, key_range: KeyRange) -> None:
        groups = self._groups(conn, key_range)
        for group in groups:
            self._take_together(conn, key_range, [group], ends_range=group is groups[-1])
        key_range.cursor.finish(key_range)

    def _take_several(self, listing: SharedListing, conn: Connection, ranges: Sequence[KeyRange]) -> None:
        groups = [group for key_range in ranges for group in self._groups(conn, key_range)]
        self._take_together(conn, KeyRange(t"true"), groups, ends_range=False, listing=listing)

    def _take_together(
        self,
        conn: Connection,
        key_range: KeyRange,
        groups: list[_Group],
        ends_range: bool,
        listing: SharedListing | None = None,
    ) -> None:
        """Claims all the groups, and then settles each claim."""

        def claim(group: _Group) -> Claimed:
            inspected = self._inspected(conn, key_range, *group)
            self.in_batches(
                conn, list(inspected.rows), key_range, partial(self._claim, conn, inspected, made)
            )
            return inspected

        with self._claiming(conn) as made:
            listed: Resolved = {}
            if listing:
                listed = listing.after(lambda: self._keys_in(map(claim, groups)))
            else:
                for group in groups:
                    claim(group)
            # An object that was absent may be on its way, so each batch looks for those itself.
            present = {key: entry for key, entry in listed.items() if entry}
            stale_at = time.monotonic() + LISTING_SECONDS
            while made:
                purger = ClaimPurger(self.session, self.target, made[0], self._inspection)
                resolved = present if time.monotonic() < stale_at else {}
                purger.run(conn, list(made[0].items), key_range, ends_range and len(made) == 1, resolved)
                del made[0]
                if made:
                    self.session.throttle.before_batch(conn)

    def _keys_in(self, claimed: Iterable[Claimed]) -> set[str]:
        objects = (item for each in claimed for item in each.of(each.rows) if not item.is_folder)
        return set(keys_of(self.session.plan.storages, objects).values())

    @property
    def _has_one_group(self) -> bool:
        return self.target.table.key_is_unique and not self.target.owning_below

    @contextmanager
    def _claiming(self, conn: Connection) -> Iterator[list[Claim]]:
        """Yields a list for the claims that are not settled yet."""
        made: list[Claim] = []
        try:
            yield made
        except LeaseLost:
            raise
        except Stopped, DaybookError:
            # Rows that nothing has touched must not stay hidden behind a run that has stopped.
            # A migration may have made that impossible, and then the first error says more.
            with suppress(psycopg.Error):
                for claim in (each for each in made if not each.touched):
                    release(conn, self.session, self.target, {}, claim, list(claim.items), untried=True)
            raise

    def _groups(self, conn: Connection, key_range: KeyRange) -> list[_Group]:
        """The range's rows that may be claimed."""
        session, target = self.session, self.target
        claimed = claims.claimed_rows(session.run.name, session.run.id)
        untried = self.untried(session.gate.protection, key_range.condition)
        wanted = t"{untried:q} and {target.key:q} not in ({claimed:q})"
        if self._has_one_group:
            return [(wanted, False)]
        # Rows with one key are claimed together, whichever range each is in.
        with session.gate.reading(conn):
            keys = list(dict.fromkeys(self.keys_where(conn, wanted)))
            weights = weights_below(conn, target, self._still(keys)) if target.owning_below else {}
        large = [key for key in keys if weights.get(key, 0) > MOST_LOCKED]
        weighed = ((key, weights.get(key, 0)) for key in keys if key not in large)
        groups = [(self._still(group), False) for group in up_to(MOST_CLAIMED_BELOW, weighed)]
        return groups + [(self._still([key]), True) for key in large]

    def _still(self, keys: list[str]) -> Template:
        return self.untried(self.session.gate.protection, self.target.among(keys))

    def _inspected(self, conn: Connection, key_range: KeyRange, wanted: Template, in_steps: bool) -> Claimed:
        """It asks the store, so it runs outside any transaction."""
        session, target = self.session, self.target
        with session.gate.reading(conn):
            values = read_values(conn, target, wanted)
            for key, items in () if in_steps else read_below(conn, target, wanted).by_record.items():
                values.get(key, set()).update(items)
            may_lack = t"{may_be_absent(session, target):q} and {wanted:q}"
            excused = set(self.keys_where(conn, may_lack) if session.tuning.absent_before else ())
        problems, censuses = self._inspection.inspect(conn, values, excused)
        self.give_up(conn, key_range, "bad_key", problems)
        rows = {key: row for key, row in values.items() if key not in problems}
        return Claimed(rows, censuses, set(rows) if in_steps else set())

    def _claim(self, conn: Connection, inspected: Claimed, made: list[Claim], batch: Batch) -> None:
        """A row that has come to name another object is let go once it is locked."""
        session, target = self.session, self.target
        with session.gate.changing(conn) as protection:
            keys = set(self.keys_where(conn, target.eligible(protection, target.among(batch.keys))))
            if target.stamp and keys:
                stamped = stamp(
                    conn, target, target.eligible(protection, target.among(list(keys))), session.run.id
                )
                batch.busy += keys.difference(stamped)
                keys = set(stamped)
            guards.require_still_requested(conn, target, session.run.id, keys)
            items = inspected.items(key for key in batch.keys if key in keys)
            added = [claims.add(conn, session.run, "rows", items)] if items else []
            run_state.count(conn, session.run.id, attempted=len(items))
        made += added


def settle_claims(conn: Connection, session: PurgeSession, target: Target | None) -> bool:
    """Settle the rows that an earlier attempt, day or version left claimed. True where none is left."""
    key_range, inspection = KeyRange(t"true"), Inspection(session)
    for claim in claims.left_behind(conn, session.run, "rows"):
        session.stops.check()
        failed = failures.kept_by_store(conn, session.run.id, claim.items)
        keys = [key for key in claim.items if key not in failed]
        then, now = session.version_of(conn, claim).rule, session.plan.version.rule
        if target and _what_is_owned(then) == _what_is_owned(now):
            if claim.run_id != session.run.id:
                with session.gate.bookkeeping(conn):
                    claims.take_over(conn, claim, session.run.id)
                    run_state.count(conn, session.run.id, attempted=len(claim.items))
            # Its objects may be gone, so it is finished even for a tenant that has since been stopped.
            ClaimPurger(session, replace(target, braked=()), claim, inspection).run(
                conn, keys, key_range, True, {}
            )
        else:
            release_under_old_rule(conn, session, claim)
    return key_range.clean


def _what_is_owned(rule: Rule) -> object:
    return rule.table, rule.identity, rule.object, [child for child in rule.delete_with if child.object]
