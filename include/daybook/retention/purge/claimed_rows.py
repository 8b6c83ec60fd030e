"""Marking rows as claimed, and letting go of those that turn out to stay."""

import itertools
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from string.templatelib import Template

from psycopg import errors

from daybook.common.errors import NeedsPerson, Refused
from daybook.ledger.database import Connection, one
from daybook.ledger.retention import claims, failures, run_state
from daybook.ledger.retention.claims import Claim
from daybook.retention.catalog.keys import key_in
from daybook.retention.purge.claim_items import Claimed
from daybook.retention.purge.rows import is_refusal
from daybook.retention.purge.session import PurgeSession
from daybook.retention.purge.stripped import note_unchecked
from daybook.retention.selection.preflight import bind
from daybook.retention.selection.row_objects import OWN, Owned, by_child, keys_in, owned
from daybook.retention.selection.target import Target
from daybook.retention.transactions import reading
from daybook.stores.interface import Store

type Values = dict[str, set[Owned]]
"""What each row owns. Rows that have one key are gathered."""


def read_values(conn: Connection, target: Target, condition: Template, locking: Template = t"") -> Values:
    objects = target.objects
    # Flat arrays cost both sides a third of what JSON would. A row that owns nothing gives one null.
    found = conn.execute(
        t"select array_agg(key) as keys, array_agg(item) as items, array_agg(folder) as folders from ("
        t" select key, unnest(coalesce(nullif(objects, '{{}}'), '{{null}}')) as item,"
        t" unnest(folders) as folder"
        t" from (select {target.key:q} as key, {objects.keys:q} as objects, {objects.folders:q} as folders"
        t"  from {target.table.id:i} where {condition:q}{locking:q}) daybook_rows) daybook_items",
        binary=True,
    ).fetchall()[0]
    values: Values = {key: set() for key in found["keys"] or ()}
    for is_folder, items in ((False, found["items"]), (True, found["folders"])) if values else ():
        for key, item in zip(found["keys"], items, strict=True):
            if item:
                values[key].add(Owned(item, is_folder))
    return values


def release(
    conn: Connection,
    session: PurgeSession,
    target: Target,
    stores: Mapping[str, Store],
    claim: Claim,
    keys: list[str],
    untried: bool = False,
) -> bool:
    """Give up the claim on rows that stay, naming any whose bytes went first. False if they are locked.

    The next attempt counts `untried` rows again, so they must not use up the run's allowance.
    """
    lost = lost_objects(conn, target, stores, claim, keys) if stores and claim.touched else {}
    with suppress(errors.LockNotAvailable), session.gate.bookkeeping(conn):
        failures.record(conn, session.run.id, "object_gone", lost)
        if target.stamp:
            _unstamp(conn, target, keys)
        claims.settle(conn, claim, keys)
        if untried:
            run_state.count(conn, session.run.id, attempted=-len(keys))
        return True
    return False


def lost_objects(
    conn: Connection,
    target: Target,
    stores: Mapping[str, Store],
    claim: Claim,
    keys: list[str],
    held_below: Mapping[str, Template] | None = None,
) -> dict[str, str]:
    """A message for each of these claimed records where a row is still there without its bytes.

    With `held_below`, by child, only the rows that meet it count.
    """
    claimed, named = Claimed.read(claim, keys), set[Owned]()
    with reading(conn, target.setup):
        staying = t"{target.among(keys):q} and not {target.tombstoned:q}"
        current = {} if held_below else read_values(conn, target, staying)
        # A child may have moved to another parent since, so it is found by what it names.
        for child, items in by_child(claimed.of(keys)).items():
            if child in target.owning_below and (not held_below or child in held_below):
                named |= _named(conn, target, child, items, held_below[child] if held_below else t"true")
    left = {
        key: row & (named.intersection(row) | current.get(key, set())) for key, row in claimed.rows.items()
    }
    lost: dict[Owned, str] = {}
    for child, items in by_child(item for row in left.values() for item in row).items():
        lost |= _absent(stores[child], items, claimed)
    return {
        key: f"the row stays, but {lost[item]} already gone"
        if item.child == OWN
        else f"a row of {item.child} stays, but {lost[item]} already gone"
        for key, row in left.items()
        for item in sorted(row & lost.keys())
    }


def _named(conn: Connection, target: Target, child: str, items: set[Owned], among: Template) -> set[Owned]:
    table, objects = target.owning[child].table, target.owning[child].objects
    rows = conn.execute(
        t"select distinct {objects.by_kind:q}::jsonb as objects from {table.id:i}"
        t" where {objects.include({item.value for item in items}):q} and {among:q}"
        t" and not {target.cascade.tombstone_of(table).is_set:q}"
    )
    return {item for row in rows for item in owned(row["objects"], child)}


def _absent(store: Store, items: set[Owned], claimed: Claimed) -> dict[Owned, str]:
    keys, lost = keys_in(store, items), {}
    present = store.find({key for item, key in keys.items() if not item.is_folder})
    for item, key in keys.items():
        if item.is_folder:
            if missing := claimed.censuses[item].missing_from(store, key):
                lost[item] = f"{missing:,} of the objects in its folder {key!r} were"
        elif key not in present:
            lost[item] = f"its object {key!r} was"
    return lost


def _unstamp(conn: Connection, target: Target, keys: list[str]) -> None:
    """A row that a trigger lets nobody change keeps its stamp, and holds up no other."""
    try:
        with conn.transaction():
            conn.execute(target.unstamping(keys))
    except errors.DatabaseError as error:
        if not is_refusal(error, target):
            raise
        for half in itertools.batched(keys, (len(keys) + 1) // 2, strict=False) if len(keys) > 1 else ():
            _unstamp(conn, target, list(half))


def release_under_old_rule(conn: Connection, session: PurgeSession, claim: Claim) -> None:
    version = session.version_of(conn, claim)
    try:
        target = bind(conn, version)
    except Refused as problem:
        with session.gate.bookkeeping(conn):
            note_unchecked(conn, session.run.id, claim, problem)
            claims.settle(conn, claim)
        return
    with ExitStack() as opened:
        stores = {
            child: opened.enter_context(session.store_of(claim, owning.place))
            for child, owning in target.owning.items()
        }
        release(conn, session, target, stores, claim, list(claim.items))


def stamp(conn: Connection, target: Target, condition: Template, run_id: int) -> list[str]:
    """Returns the keys of the rows that were not locked."""
    assert target.stamp
    table, about = target.table.id, t"{target.key:q} as name, {target.age.column.sql:q} as age"
    row = one(
        conn,
        t"with daybook_free as materialized (select {about:q} from {table:i}"
        t"  where {condition:q} for update skip locked),"
        t" daybook_stamped as (update {table:i} set {target.stamp.name:i} = {str(run_id):l}"
        t"  where {condition:q} and {key_in(target.table.key, t'array(select name from daybook_free)'):q}"
        t"  returning {about:q})"
        t" select array(select distinct name from daybook_stamped) as names,"
        t" exists (table daybook_stamped except table daybook_free) as aged",
    )
    if row["aged"]:
        raise NeedsPerson(f"setting {target.stamp.name} makes a trigger change the row's age. Remove stamp.")
    return list(row["names"])
