"""Takes the rows of one claim to their end: their objects go while they are locked, and then they do."""

import itertools
import time
from collections import defaultdict
from string.templatelib import Template

from daybook.ledger.database import Connection
from daybook.ledger.retention import claims
from daybook.ledger.retention.claims import Claim
from daybook.retention.purge.claim_items import Claimed, up_to
from daybook.retention.purge.claimed_rows import read_values, release
from daybook.retention.purge.doomed_objects import (
    MOST_LOCKED,
    Contents,
    DoomedObjects,
    Kept,
    keys_of,
    take_turn,
    to_remove,
)
from daybook.retention.purge.object_notes import Notes
from daybook.retention.purge.open_writers import wait_for_writers
from daybook.retention.purge.ranges import KeyRange
from daybook.retention.purge.rows import Batch, RowPurger
from daybook.retention.purge.session import PurgeSession
from daybook.retention.purge.step_objects import ObjectStays, StepObjects, UnclearKey, require_gone
from daybook.retention.purge.steps import Steps, why_no_steps
from daybook.retention.purge.unclear_keys import Inspection
from daybook.retention.selection.object_column import Leaving
from daybook.retention.selection.objects_below import Below, read_below, weights_below
from daybook.retention.selection.protection import Protection
from daybook.retention.selection.row_objects import Owned, by_child
from daybook.retention.selection.target import Target
from daybook.stores.interface import BadKey, Failure, Resolved

# How often a large folder is emptied before it counts as one that is still being written to.
MOST_ROUNDS = 3
_MORE_TO_COME = Failure("its folder is not empty yet")


class ClaimPurger(RowPurger):
    counted_at_claim = True

    def __init__(self, session: PurgeSession, target: Target, claim: Claim, inspection: Inspection) -> None:
        super().__init__(session, target)
        self._claim, self._storages = claim, session.plan.storages
        self._claimed, self._inspection = Claimed.read(claim, claim.items), inspection
        self._keys = keys_of(self._storages, self._claimed.of(claim.items))
        self._doomed = DoomedObjects(self._storages, {}, {})
        self._below = Below(target)
        self._kept: Kept = {}
        self._passed_over = defaultdict[Owned, set[str]](set)
        self._rows_stay = False
        """While a large folder is emptied, each page's transaction tries the delete and undoes it."""
        self._done: set[str] = set()
        self._unsettled: set[str] = set()

    def run(
        self, conn: Connection, keys: list[str], key_range: KeyRange, ends_range: bool, resolved: Resolved
    ) -> None:
        claimed = self._claimed
        if self._claim.touched:
            had = (item for item in self._keys if not item.is_folder or claimed.censuses[item].count)
            for child, items in by_child(had).items():
                storage = self._storages[child]
                storage.store.remove_emptied_folders(
                    storage.owners.inner_stores, map(self._keys.__getitem__, items)
                )
        readable = (key for key in keys if claimed.rows[key] <= self._keys.keys())
        chunks = list(up_to(MOST_LOCKED, ((key, claimed.weight(key)) for key in readable)))
        for chunk in chunks:
            folders = self._listed(conn, chunk, key_range)
            doomed = {item: self._keys[item] for key in chunk for item in self._with_record(key)}
            self._doomed = DoomedObjects(self._storages, doomed, folders, resolved)
            self._done |= self._step(conn, chunk, key_range, ends_range and chunk is chunks[-1])
        if staying := [key for key in keys if key not in self._done and key not in self._unsettled]:
            stores = {child: storage.store for child, storage in self._storages.items()}
            key_range.clean &= release(conn, self.session, self.target, stores, self._claim, staying)

    def delete(self, conn: Connection, batch: Batch) -> None:
        try:
            if batch.keys[0] not in self._claimed.in_steps or self.steps(conn, batch).take_all():
                super().delete(conn, batch)
        except ObjectStays as stays:
            batch.failures[batch.keys[0]] = stays.failure
        except UnclearKey as unclear:
            self.give_up(conn, batch.key_range, "bad_key", {batch.keys[0]: str(unclear)})

    def steps(self, conn: Connection, batch: Batch) -> Steps:
        if not self.target.owning_below:
            return super().steps(conn, batch)
        key = batch.keys[0]
        objects = StepObjects(conn, self.session, self._claim, self._claimed, key, self._inspection)
        return Steps(conn, self.session, self.target, key, objects)

    def lock(self, conn: Connection, batch: Batch, eligible: Template) -> list[str]:
        values = read_values(conn, self.target, eligible, t" for update skip locked")
        claimed = self._claimed.own if self.target.owning_below else self._claimed.rows.__getitem__
        changed = {key for key, row in values.items() if row != claimed(key)}
        _let_go(batch, changed)
        return [key for key in values if key not in changed]

    def object_notes(self, conn: Connection, batch: Batch, going: list[str], protection: Protection) -> Notes:
        has_turn = False
        while True:
            self._check_below(conn, batch, going, protection)
            items = self._claimed.of(going)
            kept = self._doomed.kept(conn, items, self._leaving(going, protection))
            if kept and not has_turn and (has_turn := take_turn(conn)):
                continue
            unsure = self._doomed.unlisted(kept).union(() if has_turn else kept)
            if not (waiting := {key for key in going if not unsure.isdisjoint(self._claimed.rows[key])}):
                self._kept = kept
                return self._doomed.notes(items, kept)
            batch.busy += waiting
            going[:] = [key for key in going if key not in waiting]

    def remove_objects(self, conn: Connection, batch: Batch, going: list[str]) -> dict[str, Failure]:
        require_gone(conn, self._below)
        self._claim.touched, started = True, time.monotonic()
        left = self._doomed.remove(conn, self._claimed.of(going), self._kept)
        batch.store_seconds += time.monotonic() - started
        failed = {
            key: left[item] for key in going if left for item in self._claimed.rows[key] if item in left
        }
        return dict.fromkeys(going, _MORE_TO_COME) | failed if self._rows_stay else failed

    def settled(self, conn: Connection, batch: Batch) -> None:
        claims.settle(conn, self._claim, batch.gone)

    def _with_record(self, key: str) -> set[Owned]:
        """What goes in the record's own transaction."""
        return self._claimed.own(key) if key in self._claimed.in_steps else self._claimed.rows[key]

    def _check_below(self, conn: Connection, batch: Batch, going: list[str], protection: Protection) -> None:
        """Takes out the records whose children no longer own what was claimed."""
        while self.target.owning_below:
            self._below, claimed = (
                read_below(conn, self.target, self._among_eligible(going, protection)),
                self._claimed,
            )
            below = self._below.by_record
            # What steps left for the record's own transaction is claimed afresh, unless it is too much.
            left = {key for key in going if key in claimed.in_steps and key in below}
            weights = weights_below(conn, self.target, self.target.among(list(left))) if left else {}
            unstepped = {key for key in left if weights[key] > MOST_LOCKED}
            changed = {key for key in going if claimed.own(key) | below.get(key, set()) != claimed.rows[key]}
            changed |= left
            if not (changed or unstepped):
                return
            too_many = f"too many rows below it own objects for one transaction{why_no_steps(self.target)}"
            batch.failures |= dict.fromkeys(unstepped, Failure(too_many, passing=True))
            _let_go(batch, changed - unstepped)
            going[:] = [key for key in going if key not in changed and key not in unstepped]

    def _among_eligible(self, going: list[str], protection: Protection) -> Template:
        rows = self.target.among(going)
        # A row that stays may have the key of one that goes.
        return rows if self.target.table.key_is_unique else self.target.eligible(protection, rows)

    def _leaving(self, going: list[str], protection: Protection) -> Leaving:
        leaving, oid = self._below.leaving, self.target.table.oid
        own = self.target.has_no_use_for_objects(self._among_eligible(going, protection), protection)
        return leaving | {oid: t"({own:q} or {leaving[oid]:q})" if oid in leaving else own}

    def _step(self, conn: Connection, keys: list[str], key_range: KeyRange, is_last: bool) -> set[str]:
        """Removes what is doomed. Returns the rows for which that was done."""
        done = set[str]()

        def delete(batch: Batch) -> None:
            batch.is_last &= is_last
            self.delete(conn, batch)
            paged = {key for key, failure in batch.failures.items() if failure is _MORE_TO_COME}
            batch.failures = {key: failure for key, failure in batch.failures.items() if key not in paged}
            done.update(batch.gone, paged)

        if keys:
            wait_for_writers(conn, self.session)
            self._unsettled.update(self.in_batches(conn, keys, key_range, delete))
        return done

    def _listed(self, conn: Connection, chunk: list[str], key_range: KeyRange) -> dict[Owned, Contents]:
        """What is left in the rows' folders once each is down to a page. Other rows leave the chunk."""
        folders = (item for key in chunk for item in self._with_record(key) if item.is_folder)
        listed: dict[Owned, Contents | None] = {}
        for child, items in by_child(folders).items():
            listed |= zip(items, self._storages[child].store.each(self._last_page, items), strict=True)
        for key in list(chunk) if listed else ():
            for item in sorted(self._claimed.rows[key] & listed.keys()):
                if contents := listed[item] or self._emptied(conn, key, item, key_range):
                    listed[item] = contents
                else:
                    chunk.remove(key)
                    break
        return {item: contents for item, contents in listed.items() if contents}

    def _last_page(self, item: Owned) -> Contents | None:
        """None where the folder has more than that, or cannot be listed."""
        passed_over = self._passed_over[item]
        try:
            listing = to_remove(self._storages[item.child].store, self._keys[item], passed_over)
            entries = list(itertools.islice(listing, MOST_LOCKED + 1))
        except BadKey:
            return None
        return Contents(entries, passed_over) if len(entries) <= MOST_LOCKED else None

    def _emptied(self, conn: Connection, key: str, item: Owned, key_range: KeyRange) -> Contents | None:
        """None where the row stays for now."""
        folder, passed_over = self._keys[item], self._passed_over[item]
        problem = f"its folder {folder!r} fills as fast as it is emptied"
        try:
            for _ in range(MOST_ROUNDS):
                listing = to_remove(self._storages[item.child].store, folder, passed_over)
                for page in itertools.batched(listing, MOST_LOCKED, strict=False):
                    if not self._remove_page(conn, key, item, Contents(list(page)), key_range):
                        return None
                if contents := self._last_page(item):
                    return contents
        except BadKey as error:
            problem = f"its folder {error}"
        self.give_up(conn, key_range, "store", {key: problem})
        self._unsettled.add(key)
        return None

    def _remove_page(
        self, conn: Connection, key: str, item: Owned, page: Contents, key_range: KeyRange
    ) -> bool:
        self.session.throttle.before_batch(conn)
        self._doomed = DoomedObjects(self._storages, {item: self._keys[item]}, {item: page})
        self._rows_stay = True
        done = self._step(conn, [key], key_range, is_last=False)
        self._rows_stay = False
        self._passed_over[item] |= self._kept.get(item, set()) if done else set()
        return bool(done)


def _let_go(batch: Batch, changed: set[str]) -> None:
    """A record that now names other objects is released, and a later pass claims it afresh."""
    batch.keys = [key for key in batch.keys if key not in changed]
    batch.key_range.clean &= not changed
