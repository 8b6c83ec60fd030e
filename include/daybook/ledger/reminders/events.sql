-- name: begin_step
-- Two scans that make the same new endpoint or delivery may each wait for the other.
set local lock_timeout = 250;
-- A step that a crash undoes is done again. Nothing is sent before its claim is durable, and with it the step.
set local synchronous_commit = off;

-- name: fan_out
select * from daybook.fan_out(
    %(topics)s::text[], coalesce(%(from_at)s::timestamptz, '-infinity'), %(from_id)s, %(horizon)s, %(run_id)s,
    %(started_at)s, %(max_events)s, %(max_work)s)

-- name: fan_in
select * from daybook.fan_in(%(after_id)s, %(run_id)s, %(started_at)s, %(max_subscriptions)s, %(max_work)s)

-- name: survey
-- Of the expiries, only so many are looked at, since those of events that are not due yet may come first.
set local enable_sort = off;
with onward as not materialized (
    select topic, turn_at, id from daybook.unscanned_events
    where (turn_at, id) >= (coalesce(%(from_at)s::timestamptz, '-infinity'), coalesce(%(from_id)s::bigint, 0))
      and turn_at < %(horizon)s
    order by turn_at, id
)
select array(select topic from (select topic from onward limit %(rows)s) stretch where topic is not null
             group by topic order by count(*) limit %(limit)s) as topics,
       array(select distinct topic
             from ((select topic from daybook.unscanned_events where turn_at < least(%(horizon)s, now())
                    order by turn_at desc, id desc limit %(pressing)s)
                   union all
                   (select topic from (select topic, turn_at from daybook.unscanned_events where expires_at > now()
                                       order by expires_at limit 1000) expiring
                    where turn_at < %(horizon)s limit %(pressing)s)) pressing
             where topic is not null) as pressing,
       next.turn_at as from_at, next.id as from_id
from (select) one left join (select turn_at, id from onward offset %(rows)s limit 1) next on true

-- name: first_waiting
select least((select min(turn_at) from daybook.unscanned_events),
             (select min(next_due_at) from daybook.rule_states))
