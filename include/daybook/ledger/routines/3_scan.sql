-- The scan's hot statements. Each does a bounded amount of work, whatever is queued. The settings and the
-- lateral joins pin their plans to index look-ups, since a queue's statistics are always out of date.

-- A subscription that says it begins in the future was made under a clock that was ahead, and counts already.
create function daybook.was_subscribed(since timestamptz, until timestamptz, moment timestamptz) returns boolean
language sql volatile
return (since <= moment or since > clock_timestamp()) and until > moment;

-- Call it last in a step, since other scans wait for the run's row.
create function daybook.count_for_run(run bigint, handled bigint, made bigint) returns void
language plpgsql as $$
begin
    update daybook.runs set attempted = attempted + handled, completed = completed + made
    where id = run and handled + made > 0;
end
$$;

-- Makes deliveries for the oldest events of each of `topics`, which share `max_work` equally. With no topics,
-- it takes the oldest of all, from the given place in the queue. Work is a subscription that was looked at,
-- or a pair of one and an event. An event with more work than fits stays, and says how far it has come.
create function daybook.fan_out(
    topics text[], inout from_at timestamptz, inout from_id bigint, horizon timestamptz, run bigint,
    scan_start timestamptz, max_events integer, max_work integer,
    out events bigint, out made bigint, out expired bigint, out work bigint, out more boolean,
    out topics_left text[])
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
set enable_sort = off set enable_memoize = off set jit = off set plan_cache_mode = force_generic_plan
set work_mem = '32MB'
as $$
declare
    in_order constant text[] := array(select name from daybook.channels where ordered);
    sharing constant integer := greatest(cardinality(topics), 1);
    events_each constant integer := greatest(least(max_events, max_work) / sharing, 1);
    work_each constant integer := greatest(max_work / sharing, 1);
begin
    with batch as materialized (
        select * from (
            select u.ctid as place, u.* from daybook.unscanned_events u
            where topics is null and (u.turn_at, u.id) >= (from_at, from_id) and u.turn_at < horizon
            order by u.turn_at, u.id limit events_each
            for update skip locked
        ) oldest
        union all
        select u.* from unnest(topics) as t (name)
        cross join lateral (
            select u.ctid as place, u.* from daybook.unscanned_events u
            -- The range and the order leave the planner no way but the index on topic.
            where u.topic >= t.name collate "C" and (u.topic, u.turn_at) < (t.name collate "C", horizon)
            order by u.topic, u.turn_at, u.id limit events_each
            for update skip locked
        ) u
    ), audiences as materialized (
        -- A topic's subscriptions are read once for all its events that have come equally far.
        select e.topic, b.after_subscriber, b.after_channel, b.after_until, count(*)::integer as size,
               min(b.n) as first, array_agg(b.place) as places, array_agg(e.type) as types,
               min(e.audience_at) as earliest, bool_and(e.cancelled) as cancelled,
               array_agg((b.subject, b.version, e.type, e.due_at, e.audience_at, e.timezone, e.too_late, e.cancelled))
                   as members
        from (select row_number() over () as n, * from batch) b
        left join lateral (
            select e.topic, e.type, e.due_at, e.audience_at, e.timezone, daybook.too_late(e, 0) as too_late,
                   coalesce(e.cancelled_at, (select c.cancelled_at from daybook.cancellations c
                                             where (c.subject, c.version) = (e.subject, e.version))) is not null
                       as cancelled
            from daybook.events e where (e.subject, e.version) = (b.subject, b.version) limit 1
        ) e on true
        group by 1, 2, 3, 4 order by first
    ), pairs as materialized (
        select row_number() over () as position, a.first as audience, p.*
        from (select *, size * greatest(work_each / size, 1) + 1 as share,
                     case when size = 1 then types else array(select distinct unnest(types)) end as distinct_types
              from audiences offset 0) a
        left join lateral (
            select row_number() over () = a.share as over_share, s.subscriber, s.channel, s.until, s.endpoint_id,
                   s.endpoint_url, e.subject, e.version, e.type, e.due_at,
                   coalesce(e.timezone, s.timezone) as timezone, e.too_late, e.wanted
            from (select s.subscriber, s.channel, s.since, s.until, s.types, s.timezone, s.endpoint_url,
                         s.endpoint_id,
                         (s.types is null or s.types && a.distinct_types) and s.until > a.earliest as in_reach
                  from daybook.routed_subscriptions s
                  where s.topic = a.topic and not a.cancelled
                    and (s.subscriber, s.channel, s.until) >= (a.after_subscriber, a.after_channel, a.after_until)
                  order by s.subscriber, s.channel, s.until) s
            left join lateral (
                select * from (
                    select e.*, not e.cancelled and (s.types is null or e.type = any (s.types))
                                and daybook.was_subscribed(s.since, s.until, e.audience_at) as wanted
                    from rows from (unnest(a.members) as (
                        subject text collate "C", version bigint, type text, due_at timestamptz,
                        audience_at timestamptz, timezone text, too_late text, cancelled boolean)) with ordinality e
                ) e
                -- Every hundredth event gives a row even if it is not wanted, so that it counts as work.
                where s.in_reach and (e.wanted or e.ordinality % 100 = 0) offset 0
            ) e on true
            limit a.share
        ) p on true
        limit max_work + 1
    ), cuts as materialized (
        -- Each resumes with the subscription at which it stopped.
        select audience, subscriber, channel, until, position > max_work as is_last from pairs
        where over_share or position > max_work
    ), inserted as (
        insert into daybook.deliveries (subject, version, subscriber, channel, endpoint_id, type, timezone,
                                        due_at, next_at, state, reason_code, reason, run_id, scanned_at, ordered)
        select subject, version, subscriber, channel,
               coalesce(endpoint_id, daybook.endpoint_for(channel, endpoint_url)), type, timezone, due_at,
               case when too_late is null then due_at else now() end,
               case when too_late is null then 'pending' else 'expired' end,
               too_late, daybook.reason_text(too_late), run, scan_start, channel = any (in_order)
        from pairs where wanted and not over_share and position <= max_work
        on conflict (subject, version, subscriber, channel) do nothing
        returning endpoint_id, channel, next_at, state
    ), woken as (
        select daybook.wake(array_agg(endpoint_id), array_agg(channel), array_agg(next_at))
        from inserted where state = 'pending'
    ), clashed as (
        update daybook.sources s
        set clash = format('subject %L, version %s', p.subject, p.version), clash_at = now()
        from pairs p
        where (select count(*) from pairs where wanted and not over_share and position <= max_work)
              > (select count(*) from inserted)
          and p.wanted and s.name = (select d.source from daybook.deliveries d
                                     where (d.subject, d.version, d.subscriber, d.channel)
                                         = (p.subject, p.version, p.subscriber, p.channel))
    ), judged as materialized (
        select topic, size, places, first,
               first <> all (array(select audience from cuts))
               and first < coalesce((select audience from cuts where is_last), first + 1) as finished
        from audiences
    ), finished as (
        delete from daybook.unscanned_events
        where ctid = any (array(select unnest(places) from judged where finished))
        returning 1
    ), unfinished as (
        update daybook.unscanned_events u
        set after_subscriber = c.subscriber, after_channel = c.channel, after_until = c.until
        from (select unnest(j.places) as place, c.subscriber, c.channel, c.until
              from cuts c join judged j on j.first = c.audience and not j.finished where c.subscriber is not null) c
        where u.ctid = c.place
    )
    select next.turn_at, next.id, (select count(*) from finished), (select count(*) from inserted),
           (select count(*) from inserted where state = 'expired'), (select count(*) from pairs),
           exists (select from cuts) or (select count(*) from batch) >= events_each,
           array(select topic from judged where topics is not null
                 group by topic having sum(size) = events_each or not bool_and(finished))
    into from_at, from_id, events, made, expired, work, more, topics_left
    from woken
    left join (select turn_at, id from batch
               offset coalesce((select min(first) from judged where not finished), (select count(*) from batch), 1)
                      - (exists (select from batch))::integer
               limit 1) next on true;
    perform daybook.count_for_run(run, events, made);
end
$$;

-- A scan looks ahead, so someone may subscribe after an event was fanned out and before it is due.
-- This also makes the endpoints of new subscriptions. One with more events than fit stays, to carry on.
create function daybook.fan_in(
    inout after_id bigint, run bigint, scan_start timestamptz, max_subscriptions integer, max_work integer,
    out made bigint, out expired bigint, out work bigint, out more boolean)
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
set enable_sort = off set enable_memoize = off set jit = off set plan_cache_mode = force_generic_plan
as $$
declare
    in_order constant text[] := array(select name from daybook.channels where ordered);
    reach constant timestamptz := (select horizon from daybook.reminder_state);
    -- An event that no scan can have reached yet will find its subscribers by itself.
    latest constant timestamptz := greatest(reach, clock_timestamp());
    places constant tid[] := array(
        select ctid from daybook.unscanned_subscriptions where id > after_id
        order by id limit max_subscriptions for update skip locked);
begin
    insert into daybook.endpoints (channel, url)
    select distinct s.channel, s.endpoint_url from daybook.unscanned_subscriptions b
    cross join lateral (
        select * from daybook.routed_subscriptions s
        where (s.topic, s.subscriber, s.channel, s.until) = (b.topic, b.subscriber, b.channel, 'infinity') limit 1
    ) s
    where b.ctid = any (places) and s.endpoint_id is null
    order by s.endpoint_url, s.channel
    on conflict do nothing;

    insert into daybook.endpoint_users (subscriber, endpoint_id)
    select distinct subscriber, endpoint_id from daybook.unscanned_endpoint_users where place = any (places)
    order by subscriber, endpoint_id
    on conflict do nothing;

    perform daybook.follow_subscribers(e.id, moved.subscribers)
    from (select channel, former_url, array_agg(distinct subscriber) as subscribers
          from daybook.unscanned_subscriptions where ctid = any (places) and former_url is not null
          group by channel, former_url) moved
    join daybook.endpoints e on (e.url, e.channel) = (moved.former_url, moved.channel);

    perform daybook.look_again(array(
        select id from daybook.deliveries d
        where d.subscriber = retimed.subscriber and (d.state = 'pending' and d.deferred_to > now()) is true))
    from (select distinct subscriber from daybook.unscanned_subscriptions where ctid = any (places) and retimed) retimed;

    with batch as materialized (
        select b.*, coalesce(b.after_at, least(b.since, now())) as start, s.types
        from daybook.unscanned_subscriptions b
        left join lateral (
            select s.types from daybook.subscriptions s
            where (s.topic, s.subscriber, s.channel, s.until) = (b.topic, b.subscriber, b.channel, 'infinity') limit 1
        ) s on true
        where b.ctid = any (places)
    ), pairs as materialized (
        select row_number() over () as position, b.id, b.subscriber, b.channel, e.*
        -- A topic's events are read once for all who want the same types and have come equally far.
        from (select topic, types, after_subject, after_version, min(start) as start,
                     array_agg((id, subscriber, channel)) as members
              from batch group by topic, types, after_at, after_subject, after_version order by min(id)) alike
        cross join lateral (
            select array(
                select (e.subject, e.version) from daybook.events e
                where e.topic = alike.topic and e.payload is not null and e.audience_at between alike.start and latest
                  and (e.audience_at, e.subject, e.version) >= (alike.start, alike.after_subject, alike.after_version)
                  and (alike.types is null or e.type = any (alike.types)) and e.due_at < reach
                order by e.audience_at, e.subject, e.version limit max_work + 1) as keys
            offset 0
        ) found
        cross join lateral unnest(alike.members) as b (id bigint, subscriber text collate "C", channel text collate "C")
        left join lateral (
            select e.*, s.endpoint_id, s.endpoint_url, coalesce(e.zone, s.timezone) as timezone,
                   s.topic is not null and not e.cancelled as wanted
            from unnest(found.keys) as k (subject text collate "C", version bigint)
            left join lateral (
                select e.subject, e.version, e.type, e.due_at, e.audience_at, e.timezone as zone,
                       daybook.too_late(e, 0) as too_late,
                       coalesce(e.cancelled_at, (select c.cancelled_at from daybook.cancellations c
                                                 where (c.subject, c.version) = (e.subject, e.version))) is not null
                           as cancelled
                from daybook.events e where (e.subject, e.version) = (k.subject, k.version) limit 1
            ) e on true
            left join lateral (
                select * from daybook.routed_subscriptions s
                where (s.topic, s.subscriber, s.channel) = (alike.topic, b.subscriber, b.channel)
                  and daybook.was_subscribed(s.since, s.until, e.audience_at)
                  and (s.types is null or e.type = any (s.types))
                limit 1
            ) s on true
            offset 0
        ) e on true
        limit max_work + 1
    ), cut as materialized (
        select * from pairs where position > max_work
    ), inserted as (
        insert into daybook.deliveries (subject, version, subscriber, channel, endpoint_id, type, timezone,
                                        due_at, next_at, state, reason_code, reason, run_id, scanned_at, ordered)
        select subject, version, subscriber, channel,
               coalesce(endpoint_id, daybook.endpoint_for(channel, endpoint_url)), type, timezone, due_at,
               case when too_late is null then due_at else now() end,
               case when too_late is null then 'pending' else 'expired' end,
               too_late, daybook.reason_text(too_late), run, scan_start, channel = any (in_order)
        from pairs where wanted and position <= max_work
        on conflict (subject, version, subscriber, channel) do nothing
        returning endpoint_id, channel, next_at, state
    ), woken as (
        select daybook.wake(array_agg(endpoint_id), array_agg(channel), array_agg(next_at))
        from inserted where state = 'pending'
    ), finished as (
        delete from daybook.unscanned_subscriptions
        where id = any (array(select id from pairs except select id from cut))
    ), unfinished as (
        update daybook.unscanned_subscriptions u
        set after_at = cut.audience_at, after_subject = cut.subject, after_version = cut.version
        from cut where u.id = cut.id and cut.subject is not null
    )
    select case when exists (select from cut) then after_id else (select max(id) from batch) end,
           (select count(*) from inserted),
           (select count(*) from inserted where state = 'expired'), (select count(*) from pairs),
           exists (select from cut) or cardinality(places) = max_subscriptions
    into after_id, made, expired, work, more from woken;
    perform daybook.count_for_run(run, 0, made);
end
$$;
