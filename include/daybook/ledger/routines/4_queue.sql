-- A worker's side of the queue: daybook.exchange and its steps.

-- Matching on the attempt's number, or on the state where there was no attempt, makes a second call harmless,
-- after a reply that was lost.
create function daybook.record_outcomes(me text, worker_name text, outcomes json, clock bigint) returns void
language plpgsql set plan_cache_mode = force_custom_plan as $$
declare
    woken integer;
    ended uuid[];
    deferred uuid[];
    owed uuid[];
    owed_by text[];
begin
    with reported as (
        select *, statement_timestamp() - (clock - started) * interval '1 microsecond' as started_at,
               coalesce(daybook.from_utf8(decode(detail_utf8, 'hex')), detail) as words
        from json_to_recordset(outcomes) as o (
            id uuid, attempts integer, used integer, state text, outcome text, started bigint, micros bigint,
            status smallint, reason_code text, detail text, detail_utf8 text, address text, delay float8,
            moved_to bigint, deferred_to timestamptz, write_back text)
    ), changed as (
        update daybook.deliveries d
        -- Its subscriber may have been forgotten while the worker had it.
        set state = case when d.reason_code = 'forgotten' and o.state <> 'delivered' then d.state
                         else daybook.ending(o.state, d.was_delivered) end,
            attempts = o.attempts + (o.outcome is not null)::integer, attempts_used = o.used,
            unknown_attempts = case when o.outcome = 'unknown' then coalesce(d.unknown_attempts, 0) + 1
                                    else d.unknown_attempts end,
            reason_code = case when d.reason_code = 'forgotten' then d.reason_code
                               when o.state <> 'delivered' then coalesce(o.reason_code, 'attempt_failed') end,
            reason = case when d.reason_code = 'forgotten' then d.reason
                          when o.state <> 'delivered' then coalesce(o.words, daybook.reason_text(o.reason_code)) end,
            next_at = greatest(d.due_at, now() + coalesce(o.delay, 0) * interval '1 second', o.deferred_to),
            deferred_to = coalesce(o.deferred_to, d.deferred_to),
            endpoint_id = coalesce(o.moved_to, d.endpoint_id)
        from reported o
        where d.id = o.id and d.attempts = o.attempts and (o.outcome is not null or d.state = 'pending')
        returning o.*, d.next_at, d.due_at, d.scanned_at, d.replayed_by, d.channel, d.ordered, d.was_delivered,
                  greatest(d.due_at, d.deferred_to) as allowed_at,
                  d.reason_code is distinct from 'forgotten' as remembered
    ), recorded as (
        insert into daybook.delivery_attempts
            (delivery_id, number, started_at, seconds, status, outcome, worker, address, detail, retry_at)
        select id, attempts + 1, started_at, micros / 1e6::float8,
               status, outcome, worker_name, case when remembered then address end, case when remembered then words end,
               case when state = 'pending' then next_at end
        from changed where outcome is not null
    ), timed as (
        insert into daybook.lateness as l
        select date_trunc('minute', now()), me, count(*), sum(scan), max(scan), sum(queue), max(queue)
        from (select greatest(date_part('epoch', scanned_at - allowed_at), 0) as scan,
                     greatest(date_part('epoch', started_at - greatest(allowed_at, scanned_at)), 0) as queue
              from changed where attempts = 0 and outcome is not null and replayed_by is null) first_attempts
        having count(*) > 0
        on conflict (minute, worker) do update
        set deliveries = l.deliveries + excluded.deliveries,
            scan_sum = l.scan_sum + excluded.scan_sum, scan_max = greatest(l.scan_max, excluded.scan_max),
            queue_sum = l.queue_sum + excluded.queue_sum, queue_max = greatest(l.queue_max, excluded.queue_max)
    )
    select daybook.wake(array_agg(moved_to) filter (where moved_to is not null),
                        array_agg(channel) filter (where moved_to is not null),
                        array_agg(now()) filter (where moved_to is not null)),
           array_agg(id) filter (where ordered and state <> 'pending'),
           array_agg(id) filter (where deferred_to is not null),
           array_agg(id) filter (where write_back is not null and was_delivered is not true),
           array_agg(write_back) filter (where write_back is not null and was_delivered is not true)
    into woken, ended, deferred, owed, owed_by from changed;
    if num_nonnulls(ended, deferred) > 0 then
        perform daybook.let_next_go(ended), daybook.note_deferrals(deferred);
    end if;
    if owed is not null then
        insert into daybook.write_backs (delivery_id, source) select * from unnest(owed, owed_by)
        on conflict do nothing;
    end if;
end
$$;

-- An open breaker rests for a quarter of the time that the endpoint has been failing. After the refusal of one
-- message or recipient it does not, since good ones may stand behind a long run of bad ones.
create function daybook.record_health(endpoint bigint, report jsonb) returns void
language plpgsql as $$
begin
    update daybook.endpoints e
    set failures = r.failures,
        failing_since = case when r.failures > 0 then coalesce(failing_since, now()) end,
        retry_after = greatest(e.retry_after, asked.until),
        not_before = greatest(not_before, asked.until, case when r.failures >= c.breaker and r.at_fault then
            now() + least(greatest((now() - failing_since) / 4, interval '1 second'), interval '5 minutes') end),
        disabled_at = coalesce(disabled_at, case when r.gone then now() end),
        disabled_reason = coalesce(disabled_reason, case when r.gone then 'it answered 410 Gone' end)
    from jsonb_to_record(report) as r (failures integer, gone boolean, at_fault boolean, retry_after float8),
         lateral (select now() + nullif(r.retry_after, 0) * interval '1 second') as asked (until),
         daybook.channels c
    where e.id = endpoint and c.name = e.channel;
end
$$;

-- Assigns to this worker the endpoints whose wake-ups are due. Each assignment is a row of daybook.lanes.
-- The wake-ups of an endpoint that another worker serves are left to it. Those of its own endpoints do not count
-- toward `max_new`, or a new endpoint would stand behind all that a burst has added.
create function daybook.take_endpoints(me text, my_channels text[], max_new integer) returns void
language plpgsql as $$
declare
    places tid[] := '{}';
    its_channel text;
    wakeup record;
    left_to_take integer;
begin
    foreach its_channel in array my_channels loop
        left_to_take := max_new;
        for wakeup in
            select w.ctid as place, l.worker is null as is_new from daybook.wakeups w
            left join lateral (select worker from daybook.lanes where endpoint_id = w.endpoint_id limit 1) l on true
            where w.channel = its_channel collate "C" and w.wake_at <= now() and coalesce(l.worker = me, true)
            order by w.wake_at limit 25 * max_new
            for update of w skip locked
        loop
            places := array_append(places, wakeup.place);
            left_to_take := left_to_take - wakeup.is_new::integer;
            exit when left_to_take = 0;
        end loop;
    end loop;
    with taken as (
        insert into daybook.lanes as l (endpoint_id, worker, floor_at)
        select endpoint_id, me, min(floor_at) from daybook.wakeups where ctid = any (places)
        group by endpoint_id order by endpoint_id
        on conflict (endpoint_id) do update
        set floor_at = least(l.floor_at, excluded.floor_at),
            floor_id = case when excluded.floor_at <= l.floor_at then excluded.floor_id else l.floor_id end
        where l.worker = me
        returning endpoint_id
    )
    delete from daybook.wakeups
    where ctid = any (places) and (endpoint_id in (select endpoint_id from taken)) is true;
end
$$;

-- Claims up to `room` due deliveries of one endpoint; null is for its first claim. The claim is
-- the assignment's list. An endpoint with nothing in flight is given up, with a wake-up for its next delivery.
-- Payloads over 4 KiB must fit into `spare_bytes`, and all but an endpoint's first must leave `reserve` free.
create function daybook.claim(assignment daybook.lanes, room integer, spare_bytes bigint, reserve bigint)
returns setof daybook.claimed_delivery
language plpgsql as $$
declare
    target record;
    head record;
    o record;
    delivery daybook.claimed_delivery;
    claimed uuid[] := '{}';
    bytes integer := 0;
    size integer;
    quiet text;
    no_space boolean := false;
    unsendable boolean := false;
    already constant uuid[] := assignment.sending;
begin
    select e.channel, e.url, e.secret, e.failures, e.not_before, e.disabled_at is not null as disabled,
           coalesce(e.concurrency, c.concurrency) as concurrency, coalesce(e.rate, c.rate) as rate,
           e.failures >= c.breaker as broken, e.failing_since > now() - interval '3 days' as patient,
           c.ordered, c.quiet_hours, c.quiet_timezone, c.quiet_exempt
    into target from daybook.endpoints e join daybook.channels c on c.name = e.channel
    where e.id = assignment.endpoint_id;

    select next_at, id into head from daybook.deliveries
    where state = 'pending' and endpoint_id = assignment.endpoint_id
      and (next_at, id) >= (assignment.floor_at, assignment.floor_id)
    order by next_at, id limit 1;
    if head.next_at <= now() then
        assignment.floor_at := head.next_at;
        assignment.floor_id := head.id;
    end if;

    room := case when target.disabled or target.not_before > now() or room = 0 then 0
                 when target.broken then (assignment.sending = '{}')::integer
                 else least(coalesce(room, least(target.concurrency, 4)), ceil(target.rate / 10)) end;
    if room > 0 and head.next_at <= now() then
        if target.broken and target.failures % 2 = 0 then
            -- Probes come from each end of the queue in turn, so that no bad messages can keep it open.
            select next_at, id into head from daybook.deliveries
            where state = 'pending' and endpoint_id = assignment.endpoint_id and next_at <= now()
            order by next_at desc, id desc limit 1;
        end if;
        for o in
            select id, endpoint_id, channel, attempts, attempts_used, replayed, subject, version, subscriber, type,
                   due_at, source, payload, address, timezone, secret, old_secret, conflict_is_success,
                   unknown_attempts, quiet_hours, verdict
            from daybook.outgoing
            where endpoint_id = assignment.endpoint_id and (next_at, id) >= (head.next_at, head.id)
              and next_at <= now() and id not in (select unnest(already))
            order by next_at, id limit room
        loop
            if o.verdict is not null or target.ordered
               and (daybook.earlier_version(o.subject, o.version, o.subscriber, o.channel, o.source)).version is not null
            then
                unsendable := true;
                continue;
            end if;
            -- Whether it is quiet now is the worker's to say, which has the zones of the tzdata package.
            quiet := case when o.type <> all (target.quiet_exempt)
                          then nullif(coalesce(o.quiet_hours, target.quiet_hours), 'none') end;
            delivery := (o.id::text, o.endpoint_id, o.channel, target.concurrency, target.failures,
                       target.broken and target.patient, o.attempts, o.attempts_used, o.replayed,
                       o.subject, o.version, o.subscriber, o.type, o.due_at, o.source, o.payload::text,
                       coalesce(o.address, target.url), o.timezone, coalesce(o.secret, target.secret),
                       o.old_secret, o.conflict_is_success is true, o.unknown_attempts,
                       quiet, case when quiet is not null then coalesce(o.timezone, target.quiet_timezone) end);
            size := coalesce(octet_length(delivery.payload), 0);
            if size > 4096 then
                no_space := bytes + size > spare_bytes - case when already || claimed = '{}' then 0 else reserve end;
                exit when no_space;
            end if;
            return next delivery;
            claimed := array_append(claimed, o.id);
            bytes := bytes + size;
            exit when bytes > 500000;
        end loop;
        assignment.sending := already || claimed;
    end if;

    if unsendable and target.broken then
        perform daybook.settle(
            (assignment.endpoint_id, assignment.worker, head.next_at, head.id, assignment.sending, null), false,
            target.ordered);
    end if;
    if unsendable or target.disabled then
        perform daybook.settle(assignment, target.disabled, target.ordered);
    end if;
    if claimed <> '{}' and target.rate is not null then
        -- A little credit for the time between polls, without which the rate would fall short.
        update daybook.endpoints
        set not_before = case when not_before > now() - interval '50 ms' then not_before else now() end
                         + cardinality(claimed) / target.rate * interval '1 second'
        where id = assignment.endpoint_id;
    end if;

    if assignment.sending <> '{}' then
        update daybook.lanes
        set sending = assignment.sending, floor_at = assignment.floor_at, floor_id = assignment.floor_id,
            claimed_at = case when claimed <> '{}' then now() else claimed_at end
        where endpoint_id = assignment.endpoint_id and sending <> assignment.sending;
        return;
    end if;
    if no_space then
        update daybook.endpoints set not_before = now() + interval '1 second' where id = assignment.endpoint_id
        returning not_before into target.not_before;
    end if;
    delete from daybook.lanes where endpoint_id = assignment.endpoint_id;
    perform daybook.wake(array[assignment.endpoint_id], array[target.channel], array[next.floor_at], next.wake_at)
    from (select greatest(next_at, now(),
                          case when not target.disabled then target.not_before end) as wake_at,
                 next_at as floor_at
          from daybook.deliveries
          where state = 'pending' and endpoint_id = assignment.endpoint_id
            and (next_at, id) >= (assignment.floor_at, assignment.floor_id)
          order by next_at, id limit 1) next
    where not exists (
        select from daybook.wakeups w
        where (w.channel, w.wake_at, w.endpoint_id) = (target.channel, next.wake_at, assignment.endpoint_id)
          and w.floor_at <= next.floor_at);
end
$$;

-- One round of a worker: record what it finished, take what it has room for. `held` is all that it still
-- holds, by endpoint, so whatever else its assignments list goes back to the queue.
-- The settings pin the plans to index look-ups: a queue's statistics are always out of date.
create function daybook.exchange(
    me text, token bigint, worker_name text, my_channels text[], outcomes json, clock bigint, held jsonb,
    max_new integer, spare_bytes bigint, reserve bigint)
returns setof daybook.claimed_delivery
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
set enable_sort = off set enable_memoize = off set enable_material = off set jit = off
set plan_cache_mode = force_generic_plan
as $$
declare
    assignment daybook.lanes;
    report jsonb;
    delivery daybook.claimed_delivery;
    sending boolean := daybook.require_writable() and daybook.identity_matches()
                       and (select paused_at is null from daybook.reminder_state);
begin
    if held = '{}' and not exists (select from daybook.lanes where worker = me) and not (
        sending and exists (
            select from unnest(my_channels) as c (name)
            where (select min(wake_at) from daybook.wakeups where channel = c.name collate "C") <= now()))
    then
        return;  -- an idle poll writes nothing
    end if;
    if not daybook.fence(me, token) then
        raise exception 'the lease on % is lost', me using errcode = 'DB001';
    end if;
    -- A frozen worker stops reading the result, and must not keep its locks.
    perform set_config('tcp_user_timeout', '30s', true);

    perform daybook.record_outcomes(me, worker_name, outcomes, clock) where outcomes::text <> '[]';
    if sending and max_new > 0 then
        perform daybook.take_endpoints(me, my_channels, max_new);
    end if;
    for assignment in select * from daybook.lanes where worker = me order by endpoint_id loop
        report := held -> assignment.endpoint_id::text;
        continue when report = '{}';  -- nothing has changed
        assignment.sending := coalesce(report ->> 'sending', '{}')::uuid[];
        if report ? 'failures' then
            perform daybook.record_health(assignment.endpoint_id, report);
        end if;
        if report ? 'waits' then
            update daybook.lanes set sending = assignment.sending where endpoint_id = assignment.endpoint_id;
            continue;
        end if;
        for delivery in select * from daybook.claim(
            assignment, case when sending and (max_new > 0 or report is not null) then (report ->> 'room')::integer
                       else 0 end, spare_bytes, reserve)
        loop
            spare_bytes := spare_bytes - coalesce(octet_length(delivery.payload), 0);
            return next delivery;
        end loop;
    end loop;
end
$$;
