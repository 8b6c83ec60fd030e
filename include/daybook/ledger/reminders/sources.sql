-- name: begin
-- The first scan that meets a source begins its history. One that was only renamed carries on where it was.
with start as (
    select coalesce(former.since, %(now)s) as since, former.covered_to, former.query_digest, former.query_since,
           former.history_noted is true as history_noted, former.resendable is not false as resendable,
           former.name as former_name
    from (select) one
    left join (select * from daybook.sources
               where query_digest = %(digest)s and removed_at > now() - interval '1 day'
               order by removed_at desc limit 1) former on true
    where not exists (select from daybook.sources where name = %(name)s)
), begun as (
    insert into daybook.sources (name, since, covered_to, query_digest, query_since, history_noted, resendable)
    select %(name)s, since, covered_to, query_digest, query_since, history_noted, resendable from start
    on conflict do nothing
), awaiting_last as (
    delete from daybook.partly_written_back where source = (select former_name from start) returning subject, version
), taken_over as (
    insert into daybook.partly_written_back select %(name)s, * from awaiting_last on conflict do nothing
)
select since, covered_to from start
union all
select since, covered_to from daybook.sources where name = %(name)s

-- name: note
update daybook.sources
set covered_to = greatest(covered_to, %(covered_to)s), problem = %(problem)s where name = %(name)s

-- name: follow_file
-- A source that is back within a day carries on where it was. After longer it starts afresh, with no history.
update daybook.sources
set removed_at = case when removed_at is null then now() end,
    since = case when removed_at < now() - interval '1 day' then now() else since end,
    covered_to = case when removed_at < now() - interval '1 day' then null else covered_to end,
    query_digest = case when removed_at < now() - interval '1 day' then null else query_digest end
where (name = any (%(names)s)) = (removed_at is not null)

-- name: list
select name, since, covered_to, problem, case when clash_at > now() - interval '1 day' then clash end as clash
from daybook.sources where removed_at is null order by name

-- name: follow_query
-- A changed query may give other keys for the same past, so its history is noted afresh.
update daybook.sources
set query_digest = %(digest)s, query_since = case when covered_to is null then since else %(now)s end,
    history_noted = false, swept_to = null, sweep_after = null, resendable = %(resendable)s
where name = %(name)s and query_digest is distinct from %(digest)s

-- name: resent
select id::text from daybook.deliveries where id = any (%(ids)s::uuid[]) and was_delivered

-- name: sweep
select since, query_since, history_noted, swept_to, coalesce(sweep_after > now(), false) as resting
from daybook.sources where name = %(name)s

-- name: note_sweep
update daybook.sources
set swept_to = %(swept_to)s, history_noted = history_noted or %(swept_to)s::timestamptz is null,
    sweep_after = now() + %(rest)s
where name = %(name)s

-- name: history
-- Which of these rows, by position, are history. While that is still being noted, all are.
with given as (
    select r.ordinality - 1 as position, r.due_at,
           daybook.key_digest(r.subject, r.version, r.subscriber, r.channel) as digest
    from rows from (jsonb_to_recordset(%(rows)s::jsonb) as (
        subject text, version bigint, subscriber text, channel text, due_at timestamptz)) with ordinality r
    where r.due_at < %(since)s
), noted as (
    insert into daybook.source_history select digest, due_at from given where not %(history_noted)s order by digest
    on conflict do nothing
)
select position from given
where not %(history_noted)s or (select true from daybook.source_history h where h.digest = given.digest)

-- name: take
-- A known key makes no second delivery. Its one delivery follows the row while that is still possible.
with given as materialized (
    select r.*, e.id as endpoint_id, d.id, d.source as owner,
           r.channel = any (array(select name from daybook.channels where ordered)) as ordered,
           case when r.due_at < %(history_ends)s then 'before_first_scan'
                when r.due_at < %(query_since)s or r.due_at <= now() - %(expires_after)s::interval
                    then 'too_late' end as too_late
    from jsonb_to_recordset(%(rows)s::jsonb) as r (
        subject text collate "C", version bigint, subscriber text collate "C", channel text collate "C",
        url text collate "C", due_at timestamptz, type text, timezone text)
    join daybook.endpoints e using (url, channel)
    left join daybook.deliveries d
        on (d.subject, d.version, d.subscriber, d.channel) = (r.subject, r.version, r.subscriber, r.channel)
), added as (
    insert into daybook.deliveries (subject, version, subscriber, channel, endpoint_id, type, timezone,
                                    source, due_at, next_at, state, reason_code, reason, run_id, scanned_at,
                                    ordered)
    select subject, version, subscriber, channel, endpoint_id, type, timezone, %(name)s, due_at,
           case when too_late is null then due_at else now() end,
           case when too_late is null then 'pending' else 'expired' end,
           too_late,
           case when due_at < %(query_since)s and too_late = 'too_late'
                then 'found late, and due before its source had this query'
                else daybook.reason_text(too_late) end,
           %(run_id)s, %(started_at)s, ordered
    from given
    where id is null and not exists (
        select from daybook.spent_keys
        where digest = daybook.key_digest(subject, version, subscriber, channel))
    order by subject, version, subscriber, channel
    on conflict (subject, version, subscriber, channel) do nothing
    returning endpoint_id, channel, next_at, state
), following as (
    select g.*, d.state = 'pending' and d.endpoint_id <> g.endpoint_id and daybook.is_out_of_reach(d) as rerouted
    from given g join daybook.deliveries d using (id)
    where d.source is not null and (g.too_late is null or d.state <> 'expired')
      and (d.source = %(name)s or d.source not in (select name from daybook.sources where removed_at is null))
      and case d.state when 'pending' then d.attempts = 0 and (d.due_at <> g.due_at or d.source <> %(name)s)
                           or d.endpoint_id <> g.endpoint_id and daybook.is_out_of_reach(d)
                       when 'cancelled' then d.reason_code = 'withdrawn'
                       when 'rejected' then d.reason_code = 'source_removed'
                       when 'held' then d.endpoint_id <> g.endpoint_id
                       when 'expired' then d.due_at <> g.due_at
                           or %(backfill)s and d.attempts = 0 end
    for update of d skip locked
), followed as (
    update daybook.deliveries d
    set state = 'pending', reason_code = null, reason = null, due_at = f.due_at, next_at = f.due_at,
        source = %(name)s, run_id = %(run_id)s, scanned_at = %(started_at)s, ordered = f.ordered,
        -- A pending one may be in a worker's hands, and must not be claimed for a second endpoint.
        endpoint_id = case when d.state = 'pending' and not f.rerouted then d.endpoint_id else f.endpoint_id end
    from following f where d.id = f.id
    returning d.endpoint_id, d.channel, d.next_at, d.state
), changed as (
    select * from added union all select * from followed
), woken as (
    select daybook.wake(array_agg(endpoint_id), array_agg(channel), array_agg(next_at))
    from changed where state = 'pending'
)
select (select count(*) from changed) as made, (select count(*) from changed where state = 'expired') as expired,
       (select format('subject %%L, version %%s is also %%s', subject, version,
                      coalesce('a row of source "' || owner || '"', 'a published event'))
        from given
        where id is not null and owner is null
           or owner <> %(name)s and owner in (select name from daybook.sources where removed_at is null)
        limit 1) as clash
from woken
