-- A source's on_delivered statement. daybook.record_outcomes notes that it is owed, and the note goes in the
-- transaction in which the statement succeeds, so it runs once.

-- Records successes apart from daybook.exchange, so that no statement of the application's runs inside that.
create function daybook.record_successes(
    me text, token bigint, worker_name text, source text, outcomes json, clock bigint)
returns void
language plpgsql
set enable_seqscan = off set enable_bitmapscan = off set enable_hashjoin = off set enable_mergejoin = off
set enable_sort = off set jit = off
as $$
begin
    if not daybook.fence(me, token) then
        raise exception 'the lease on % is lost', me using errcode = 'DB001';
    end if;
    -- Under a name of its own, since the worker's row of daybook.lateness would stay locked meanwhile.
    perform daybook.record_outcomes(me || '/' || source, worker_name, outcomes, clock);
end
$$;

-- Whether every recipient of this version has had it, or never will.
create function daybook.is_through(its_subject text, its_version bigint) returns boolean
language plpgsql set enable_seqscan = off set enable_sort = off set jit = off as $$
begin
    -- From the end, since they are sent from the start. Otherwise each call would read all who have had it.
    return (
        select true from daybook.deliveries
        where (subject, version) = (its_subject collate "C", its_version)
          and (state in ('pending', 'rejected', 'exhausted', 'held') and was_delivered is not true) is true
        order by subscriber desc limit 1) is null;
end
$$;

-- The value of :last.
create function daybook.is_last_recipient(its_subject text, its_version bigint) returns boolean
language plpgsql as $$
begin
    -- Two workers that each record one recipient would otherwise both see the other's as pending.
    perform pg_advisory_xact_lock(
        'daybook.write_backs'::regclass::oid::integer,
        ('x' || encode(substr(daybook.key_digest(its_subject, its_version, '', ''), 1, 4), 'hex'))::bit(32)::integer);
    return daybook.is_through(its_subject, its_version);
end
$$;

create function daybook.note_last(d daybook.deliveries, is_last boolean) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    if is_last then
        delete from daybook.partly_written_back where (source, subject, version) = (d.source, d.subject, d.version);
    else
        insert into daybook.partly_written_back values (d.source, d.subject, d.version) on conflict do nothing;
    end if;
end
$$;

-- Where the final recipient of a version was never sent, its statement becomes owed, so that :last is true
-- once. It looks at the `most` notes after the one given, and returns the last of them unless that is the end.
create function daybook.owe_last(
    its_source text, inout after_subject text, inout after_version bigint, most integer)
language plpgsql set enable_seqscan = off set enable_sort = off set jit = off as $$
declare
    note record;
    seen integer := 0;
    final uuid;
begin
    for note in
        select subject, version from daybook.partly_written_back
        where source = its_source collate "C" and (subject, version) > (after_subject collate "C", after_version)
        order by subject, version limit most
    loop
        seen := seen + 1;
        after_subject := note.subject;
        after_version := note.version;
        continue when not daybook.is_through(note.subject, note.version);
        delete from daybook.partly_written_back where ctid = (
            select ctid from daybook.partly_written_back
            where (source, subject, version) = (its_source collate "C", note.subject, note.version)
            for update skip locked);
        continue when not found;
        -- A statement that is owed already will find :last true.
        select case when not bool_or((select true from daybook.write_backs where delivery_id = d.id) is true) then
                   (array_agg(id order by next_at desc)
                    filter (where state <> 'delivered' and was_delivered is not true
                                  and reason_code is distinct from 'skipped'))[1] end
        into final from daybook.deliveries d where (subject, version) = (note.subject, note.version);
        insert into daybook.write_backs (delivery_id, source) select final, its_source where final is not null
        on conflict do nothing;
    end loop;
    if seen < most then
        after_subject := '';
    end if;
end
$$;

-- Those of these deliveries whose statement is owed, locked.
create function daybook.take_write_backs(ids uuid[]) returns setof daybook.deliveries
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    return query
    select * from daybook.deliveries
    where id = any (array(select delivery_id from daybook.write_backs where delivery_id = any (ids)
                          for update skip locked))
    order by subject, version, subscriber;
end
$$;

create function daybook.note_write_backs(done uuid[], failed uuid[], problems text[]) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
begin
    delete from daybook.write_backs where delivery_id = any (done);
    update daybook.write_backs
    set tried_at = clock_timestamp(), failures = failures + 1, problem = problems[array_position(failed, delivery_id)]
    where delivery_id = any (failed);
end
$$;

-- Runs the statement for each of these deliveries that is owed it. One that fails takes back nothing but
-- itself. No further one starts after `budget`, since the rows that it has changed stay locked meanwhile.
-- It has no planner settings, which the statement would inherit.
create function daybook.write_back(
    ids uuid[], statement text, asks_last boolean, budget interval, out written integer, out cut_short boolean)
language plpgsql as $$
declare
    deadline constant timestamptz := clock_timestamp() + budget;
    d daybook.deliveries;
    is_last boolean;
    done uuid[] := '{}';
    failed uuid[] := '{}';
    problems text[] := '{}';
begin
    cut_short := false;
    for d in select * from daybook.take_write_backs(ids) loop
        cut_short := cut_short or clock_timestamp() > deadline and cardinality(done || failed) > 0;
        exit when cut_short;
        begin
            if asks_last then
                is_last := daybook.is_last_recipient(d.subject, d.version);
                perform daybook.note_last(d, is_last);
            end if;
            execute statement using d.subject, d.version, d.subscriber, d.due_at, d.channel, is_last,
                                    d.state = 'delivered' or d.was_delivered is true;
            done := done || d.id;
        exception when query_canceled or assert_failure or others then
            done := array_remove(done, d.id);
            failed := failed || d.id;
            problems := problems || left(sqlerrm, 500);
            cut_short := sqlstate = '57014';  -- the time-out strikes only once
        end;
    end loop;
    perform daybook.note_write_backs(done, failed, problems);
    written := cardinality(done);
end
$$;
