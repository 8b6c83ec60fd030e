-- What a worker of either job asks before it changes anything.

-- Holds the lease's row until the calling transaction ends, so that no successor starts before then.
-- Every change that a worker makes passes here, so this is also where an upgrade stops the older release.
create function daybook.fence(lease text, held_token bigint) returns boolean
language plpgsql as $$
declare
    known integer;
    installed constant integer := (select max(number) from daybook.migrations);
begin
    select schema_version into known from daybook.leases
    where name = lease and token = held_token and expires_at > clock_timestamp()
    for key share;
    if known < installed then
        raise exception 'Schema daybook was upgraded to version %, and this worker knows version %, so it stopped. '
            'Upgrade the package, then start it again.', installed, known using errcode = 'DB002';
    end if;
    return found;
end
$$;

-- False in a restored dump. A physical clone passes, so workers check its address too when they start.
create function daybook.identity_matches() returns boolean
language sql stable
return (select identity from daybook.homes order by id desc limit 1)
    is not distinct from daybook.database_identity();

create function daybook.doorbell() returns bigint
language sql immutable
return x'646179626f6f6b21'::bigint;

-- Wakes idle workers at commit, for what is due too soon for their next look. An idle worker holds the lock.
-- Where none does, the shared lock keeps them from becoming idle before this transaction ends. Nothing waits
-- for either. A full queue of notifications would fail the commit.
create function daybook.ring(due timestamptz) returns void
language sql
return case when due > clock_timestamp() + interval '3 seconds' then null
            when pg_try_advisory_xact_lock_shared(daybook.doorbell()) then null
            when pg_notification_queue_usage() < 0.01 then pg_notify('daybook', '') end;

-- An idle worker only reads. On a server that a failover has left behind, it would find no work for ever.
create function daybook.require_writable() returns boolean
language plpgsql stable as $$
begin
    if current_setting('transaction_read_only')::boolean then
        raise exception 'the server is read-only, as during a failover' using errcode = 'read_only_sql_transaction';
    end if;
    return true;
end
$$;
