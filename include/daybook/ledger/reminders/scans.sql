-- name: look_ahead
-- Committed before any fan-out, so that daybook.fan_in knows which events a new subscriber may have missed.
update daybook.reminder_state
set horizon = greatest(horizon, %(horizon)s), run_id = coalesce(%(run_id)s, run_id),
    clock_at = greatest(clock_at, %(now)s)

-- name: news
-- Without the limit, the planner expects hundreds of rows, and may spend ten milliseconds on compiling.
select now() as now, horizon, run_id, coalesce(clock_at, '2000-01-01Z') as clock_at,
       (select min(next_due_at) from daybook.rule_progress) < horizon
           or (select min(id) from daybook.unscanned_rules) is not null as rules,
       (select min(turn_at) from daybook.unscanned_events) < horizon as events,
       (select min(id) from daybook.unscanned_subscriptions) is not null as subscriptions,
       (select min(next_at) from daybook.forget_requests) <= now() as forgetting,
       case when paused_at is null then (
           select min((select min(wake_at) from daybook.wakeups where channel = c.name))
           from daybook.channels c where configured) end as next_wake
from daybook.reminder_state where not %(to_write)s or daybook.require_writable() limit 1

-- name: last_completed
select window_end from daybook.runs
where job = 'scan' and name = %(name)s and status in ('scanned', 'partial')
order by window_end desc limit 1

-- name: ending_at
select window_start from daybook.runs where job = 'scan' and name = %(name)s and window_end = %(end)s

-- name: list
select r.id, r.name = %(backfill)s as backfill, r.window_start, r.window_end, r.started_at, r.finished_at,
       r.status, r.reason, r.message, r.completed as deliveries,
       (r.detail ->> 'gap_start')::timestamptz as gap_start,
       (select trigger from daybook.attempts where run_id = r.id order by id limit 1) as trigger
from daybook.runs r
where r.job = 'scan' and r.name in (%(name)s, %(backfill)s)
  and r.window_end > %(since)s and r.window_start < %(until)s
order by r.window_end desc limit %(limit)s

-- name: count
select daybook.count_for_run(%(run_id)s, %(handled)s, %(made)s)
