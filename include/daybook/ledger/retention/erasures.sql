-- name: note_table
insert into daybook.erasure_tables as noted (policy, version, table_name, table_oid, key_columns, masks_key, birth_column)
values (%(policy)s, %(version)s, %(table_name)s, %(table_oid)s::oid, %(key_columns)s, %(masks_key)s, %(birth_column)s)
on conflict (policy, version) do update
set (table_name, table_oid, key_columns, masks_key, birth_column)
    = (excluded.table_name, excluded.table_oid, excluded.key_columns, excluded.masks_key, excluded.birth_column)
where noted is distinct from excluded

-- name: key_shape
select daybook.key_kinds(%(oid)s::oid, %(columns)s::text[]) as kinds,
       daybook.column_numbers(%(oid)s::oid, %(columns)s::text[], null)::text as numbers

-- name: key_width
select cardinality((daybook.erasure_table(%(policy)s)).key_columns)

-- name: request
select daybook.request_erasure(%(policy)s, %(key)s, %(reason)s, %(user)s)

-- name: withdraw
select daybook.withdraw_request(%(id)s, %(user)s)

-- name: latest
select (daybook.latest_request(%(policy)s, %(key)s)).id

-- name: spelled
select (daybook.spell_key(daybook.erasure_table(%(policy)s), %(key)s)).key

-- name: list
select id, policy, key, table_name, key_columns, reason, requested_by, requested_at, state, closed_at, closed_by,
       run_id, batch, place, kept, receipt
from daybook.erasures
where policy = coalesce(%(policy)s::text, policy) and id = coalesce(%(id)s::bigint, id)
  and (state = 'open' or %(closed_too)s) and (%(before)s::bigint is null or id < %(before)s)
  and (not %(without_receipt)s or state = 'erased' and receipt is null)
order by id desc
limit %(limit)s

-- name: newest_request_at
select max(requested_at) from daybook.erasures where policy = %(policy)s and state = 'open'

-- name: begin
with begun as (
    update daybook.erasures set run_id = %(run_id)s
    where policy = %(policy)s and state = 'open' and key = any(%(keys)s::text[])
    returning 1
)
select count(*) from begun

-- name: note_kept
-- Once steps have begun, some of what was counted is no longer there to count.
update daybook.erasures e set kept = %(kept)s -> key
where id = any(array(
    select id from daybook.erasures
    where policy = %(policy)s and state = 'open' and key = any(%(keys)s::text[]) and (run_id is null or kept is null)
    for update skip locked))

-- name: acknowledge_one
update daybook.erasures set closed_by = %(user)s where id = %(id)s and state = 'not_found' and closed_by is null

-- name: acknowledge
update daybook.erasures set closed_by = %(user)s
where policy = %(policy)s and state = 'not_found' and closed_by is null
returning key

-- name: store_receipts
update daybook.erasures set receipt = %(receipts)s -> id::text where id = any(%(ids)s)

-- name: waiting
with carried_out as (
    select p.name from daybook.policies p
    join daybook.policy_versions v on (v.policy, v.version) = (p.name, p.version)
    where p.in_file and v.rule ->> 'on_request' = 'true'
)
select policy, state, count(*), min(requested_at) as since, (array_agg(id order by requested_at))[1:5] as first_ids,
       policy in (table carried_out) as has_policy
from daybook.erasures
where state = 'open' and (requested_at <= now() - %(open_for)s or policy not in (table carried_out))
   or state = 'not_found' and closed_by is null
   or state = 'erased' and receipt is null and policy not in (table carried_out)
group by policy, state
order by policy, state

-- name: parts
-- The evidence of these requests' records, of what went with them, and of what went in steps before them.
with requests as (select * from daybook.erasures where id = any(%(ids)s))
select e.id, null::bigint as request
from daybook.evidence e
where e.run_id in (select run_id from requests) and coalesce(e.parent_id, e.id) in (select batch from requests)
union all
select e.id, q.id
from requests q
cross join lateral (
    select * from daybook.evidence
    where parent_key = any(array[q.key, daybook.keyed_digest(q.key, (select secret from daybook.digest_secret))])
    offset 0
) e
where e.recorded_at > q.requested_at and q.policy = (select name from daybook.runs where id = e.run_id)
order by 1

-- name: part
select coalesce(parent_id, id) as batch, table_name, records, parent_places, objects, kept_objects,
       action = 'tombstoned' or was_tombstoned is true as is_tombstone
from daybook.evidence where id = %(id)s

-- name: approval_of
select d.decided_by, d.decided_at from daybook.evidence e join daybook.decisions d on d.id = e.approval_id
where e.id = %(batch)s
