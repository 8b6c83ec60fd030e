-- name: due
-- When it last pruned, if that is over an hour ago.
select coalesce(pruned_at, '2000-01-01Z') from daybook.reminder_state
where (pruned_at >= now() - interval '1 hour') is not true

-- name: done
update daybook.reminder_state set pruned_at = now()

-- name: source_history
delete from daybook.source_history where due_at < %(before)s

-- name: deliveries
-- Ids sort by age. What waits for a worker or a person stays, and so does a delivery whose event a scan
-- could still fan out.
with batch as (
    select id from daybook.deliveries
    where id > %(after)s and id < %(made_before)s
      and (state in ('delivered', 'rejected', 'expired', 'cancelled') and next_at < %(cutoff)s) is true
      and daybook.is_unresolved(state, reason_code, next_at, (select daybook.alerting_since())) is not true
      and (select true from daybook.write_backs where delivery_id = deliveries.id) is null
    order by id limit %(limit)s
    for update skip locked
), gone as (
    delete from daybook.deliveries d
    where d.id = any (array(select id from batch))
      and not exists (select from daybook.unscanned_subscriptions where since < %(cutoff)s)
      and not exists (select from daybook.unscanned_events where turn_at < %(cutoff)s)
    returning d.*
), attempts as (
    delete from daybook.delivery_attempts where delivery_id = any (array(select id from gone))
), spent as (
    insert into daybook.spent_keys
    select daybook.key_digest(subject, version, subscriber, channel) from gone
    where source is not null and (attempts > 0 or reason_code is distinct from 'withdrawn')
    on conflict do nothing
)
select id as after from batch order by id desc limit 1

-- name: events
-- A published event keeps its key and a digest. A rule never makes an old firing again.
with batch as (
    select subject, version, audience_at from daybook.events
    where payload is not null and audience_at >= coalesce(%(after)s::timestamptz, '-infinity')
      and audience_at < least(%(cutoff)s, (select min(turn_at) from daybook.unscanned_events))
      and (select true from daybook.deliveries d
           where (d.subject, d.version) = (events.subject, events.version) limit 1) is null
    order by audience_at limit %(limit)s
    for update skip locked
), emptied as (
    update daybook.events e set payload = null, payload_digest = sha256(convert_to(payload::text, 'UTF8'))
    from batch b where (e.subject, e.version) = (b.subject, b.version) and e.rule_revision is null
), gone as (
    delete from daybook.events e using batch b
    where (e.subject, e.version) = (b.subject, b.version) and e.rule_revision is not null
    returning e.subject, e.version
), cancelled as (
    delete from daybook.cancellations c using gone g where (c.subject, c.version) = (g.subject, g.version)
)
select max(audience_at) as after from batch

-- name: the_rest
-- The newest scan stays, since the next window starts from it.
with subscriptions as (
    delete from daybook.subscriptions
    where until < 'infinity'
      and until < least(%(cutoff)s, (select min(turn_at) from daybook.unscanned_events))
), secrets as (
    delete from daybook.chosen_secrets s
    where exists (select from daybook.chosen_secrets later where later.digest = s.digest and later.id > s.id)
), partly_written_back as (
    delete from daybook.partly_written_back p
    where (select true from daybook.deliveries d where (d.subject, d.version) = (p.subject, p.version) limit 1) is null
), lateness as (
    delete from daybook.lateness where minute < %(cutoff)s
), periods as (
    -- The end of the unrecorded time is the upgrade, from which alerts count.
    delete from daybook.periods where ended_at < %(cutoff)s and kind <> 'unrecorded'
), pruned as (
    insert into daybook.periods (kind, target, began_at, ended_at)
    select 'pruned', '', '-infinity', %(cutoff)s
    where not exists (select from daybook.periods where kind = 'pruned' and ended_at >= %(cutoff)s)
)
delete from daybook.runs
where job = 'scan' and name = any (%(names)s) and window_end < %(cutoff)s and started_at < %(cutoff)s
  and window_end < %(covered_to)s
