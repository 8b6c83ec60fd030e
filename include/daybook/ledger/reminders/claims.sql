-- name: exchange
-- Several statements in one message, and so in one transaction that no frozen worker can leave open.
set transaction isolation level read committed;
set local timezone = 'UTC';
-- So that a wait for a lock is not taken for a connection that has stopped answering, nor ended by the role's limit.
set local lock_timeout = %(lock_ms)s;
set local statement_timeout = %(statement_ms)s;
select * from daybook.exchange(
    %(lease)s, %(token)s, %(worker)s, %(channels)s, %(outcomes)s, %(clock)s, %(held)s, %(max_new)s,
    %(spare_bytes)s, %(reserve)s);
select daybook.identity_matches() as identity_matches, paused_at is not null as paused,
       clock_timestamp() as now,
       (select min((select min(wake_at) from daybook.wakeups
                    where channel = c.name collate "C" and wake_at > now()))
        from unnest(%(channels)s::text[]) as c (name)) as next_wake
from daybook.reminder_state

-- name: work_remains
-- Whether anything can be sent by `until`, or is due now and waits only for a rate limit.
-- Another worker's endpoints count, since it may stop and hand them back.
select exists (select from daybook.lanes) or exists (
    select from daybook.wakeups w
    where w.channel = any (%(channels)s) and w.floor_at <= coalesce(%(until)s, now())
      and (w.wake_at <= coalesce(%(until)s, now()) or %(until)s::timestamptz is null and (
          select e.failures < c.breaker and e.not_before >= w.wake_at and (e.retry_after > now()) is not true
          from daybook.endpoints e join daybook.channels c on c.name = e.channel
          where e.id = w.endpoint_id)))

-- name: workers
-- A lease whose token is still 0 is in the middle of being taken.
select name, machine, pid, expires_at > clock_timestamp() as live
from (select name from daybook.leases where starts_with(name, %(prefix)s) and token > 0
      union
      select worker from daybook.lanes) workers
left join daybook.leases using (name)

-- name: hand_back
-- Nobody knows whether the claimed deliveries arrived. That is not the receiver's fault, so it uses up
-- none of their attempts.
with assignments as (
    delete from daybook.lanes where worker = %(lease)s returning *
), lost as (
    update daybook.deliveries d
    set attempts = attempts + 1, unknown_attempts = coalesce(unknown_attempts, 0) + 1,
        reason_code = case when state = 'pending' then 'worker_lost' else reason_code end,
        reason = case when state = 'pending' then daybook.reason_text('worker_lost') else reason end
    from assignments l, unnest(l.sending) as claimed (id)
    -- A success with a write-back is recorded a moment before it leaves the list.
    where d.id = claimed.id and d.state <> 'delivered'
    returning d.id, d.attempts, greatest(l.claimed_at, d.due_at) as claimed_at
), recorded as (
    insert into daybook.delivery_attempts (delivery_id, number, started_at, outcome, worker, detail)
    select id, attempts, claimed_at, 'unknown', %(worker)s, daybook.reason_text('worker_lost') from lost
), woken as (
    select daybook.wake(array_agg(l.endpoint_id), array_agg(e.channel), array_agg(l.floor_at))
    from assignments l join daybook.endpoints e on e.id = l.endpoint_id
), forgotten as (
    delete from daybook.leases where name = %(lease)s
)
select (select count(*) from lost) from woken
