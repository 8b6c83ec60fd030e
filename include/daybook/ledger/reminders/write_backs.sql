-- name: begin
set local timezone = 'UTC';

-- name: record
select daybook.record_successes(%(lease)s, %(token)s, %(worker)s, %(source)s, %(outcomes)s, %(clock)s);

-- name: run
-- A deferred constraint must fail its own statement, and not the commit. Row-level security that would hide
-- the row is an error.
set constraints all immediate;
set local row_security = off;
set local lock_timeout = %(lock_ms)s;
set local statement_timeout = %(statement_ms)s;
select * from daybook.write_back(%(ids)s::uuid[], %(statement)s, %(asks_last)s, %(budget)s)

-- name: due
-- One that has failed rests for a quarter of its age, and a worker that has just started tries each at once.
select delivery_id as id, failures from daybook.write_backs
where daybook.require_writable() and source = %(source)s and tried_at < %(round_began)s and daybook.identity_matches()
  and (tried_at < %(worker_began)s or tried_at < now() - least((now() - since) / 4, interval '1 minute'))
order by tried_at limit %(limit)s

-- name: owe_last
select * from daybook.owe_last(%(source)s, %(subject)s, %(version)s, %(most)s)

-- name: stuck
select source, count(*), min(since) as since,
       (array_agg(problem order by tried_at desc) filter (where problem is not null))[1] as problem
from (select * from daybook.write_backs
      where problem is not null or since < now() - %(allowed)s::interval limit %(cap)s) w
group by source order by source

-- name: list
select w.delivery_id as id, w.source, d.subject, d.version, d.subscriber, w.since, w.failures, w.problem
from daybook.write_backs w join daybook.deliveries d on d.id = w.delivery_id
where (%(source)s::text is null or w.source = %(source)s) and (%(id)s::uuid is null or w.delivery_id = %(id)s)
order by w.delivery_id limit %(limit)s

-- name: dismiss
delete from daybook.write_backs where source = %(source)s
