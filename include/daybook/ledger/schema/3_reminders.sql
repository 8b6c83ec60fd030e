-- Reminders. The application writes subscriptions, events and rules through the SQL functions.
-- The scan turns them into deliveries, and workers send those. The application never locks a row
-- that a scan or a worker writes, so neither waits for the other or fails it.

create table daybook.reminder_state (
    only_row boolean primary key default true check (only_row),
    horizon timestamptz not null default '2000-01-01Z',  -- the furthest that any scan has looked ahead
    run_id bigint,                                       -- the scan that set it
    tzdata text,                                         -- the release that due times were derived from
    pruned_at timestamptz,
    paused_at timestamptz,
    paused_by text,
    pause_reason text,
    clock_at timestamptz,                                -- the latest that the clock has shown to a scan
    rewound_at timestamptz,                              -- when a scan last found the clock set back,
    rewound_from timestamptz,                            -- from what,
    misdated bigint                                      -- and how many reminders it could not put right
);
insert into daybook.reminder_state default values;

-- The zones of the tzdata package, so that the functions can refuse any other.
create table daybook.zones (lower_name text collate "C" primary key, name text not null);

-- From daybook.yaml. A channel that leaves the file keeps its row, and its deliveries wait.
create table daybook.channels (
    name text collate "C" primary key,
    type text not null,  -- any installed plug-in's name
    concurrency integer not null,
    rate double precision,
    breaker integer not null,
    configured boolean not null default true,
    ordered boolean not null default false,
    quiet_hours text,
    quiet_timezone text not null default 'UTC',  -- for subscribers who have no zone
    quiet_exempt text[] not null default '{}'
);

create table daybook.sources (
    name text collate "C" primary key,
    since timestamptz not null,       -- its first scan; what was due before that is history
    covered_to timestamptz,           -- the start of the last scan that read it to the end
    problem text,
    removed_at timestamptz,           -- when it left daybook.yaml
    clash text,                       -- the last published event that met one of its keys
    clash_at timestamptz,
    query_digest bytea,
    query_since timestamptz,          -- the first scan with this query
    history_noted boolean not null default false,  -- whether a sweep with this query has reached its end
    swept_to timestamptz,             -- how far back the sweep under way has come
    sweep_after timestamptz,          -- a costly sweep is followed by a rest
    resendable boolean not null default true  -- false where on_delivered takes a sent row out of the query
);

-- The keys of rows that already qualified at their source's first scan, and so are not late.
create table daybook.source_history (digest bytea primary key, due_at timestamptz not null);
create index source_history_age on daybook.source_history (due_at);

-- What can be slow or down: one webhook URL, or the server behind a mail or queue channel (url '').
create table daybook.endpoints (
    id bigint generated always as identity primary key,
    channel text collate "C" not null,
    url text collate "C" not null,
    secret text not null default daybook.new_secret(),  -- signs what sources send here
    concurrency integer,                                -- these two override the channel's
    rate double precision,
    failures integer not null default 0,                -- in a row
    failing_since timestamptz,
    not_before timestamptz,                             -- set by the rate limit, the breaker and Retry-After
    disabled_at timestamptz,
    disabled_reason text,
    retry_after timestamptz,                            -- the end of the rest that it last asked for
    unique (url, channel)
);
create index endpoints_in_trouble on daybook.endpoints (id) where failures > 0 or disabled_at is not null;

create table daybook.subscriptions (
    topic text collate "C" not null,
    subscriber text collate "C" not null,
    channel text collate "C" not null,
    since timestamptz not null default now(),
    until timestamptz not null default 'infinity',
    endpoint_id bigint,  -- null where the endpoint was yet to be made, which is the scan's job
    address text not null,
    types text[],
    timezone text,
    conflict_is_success boolean not null,
    secret text,
    old_secret text,
    old_secret_until timestamptz,
    endpoint_url text collate "C",  -- finds the endpoint where endpoint_id is null
    quiet_hours text,               -- in place of the channel's; 'none' for none
    primary key (topic, subscriber, channel, until)
);
create index subscriptions_ended on daybook.subscriptions (until) where until < 'infinity';
-- For daybook.forget alone. Under its own collation, no look-up of a whole key can be planned onto it.
create index subscriptions_subscriber on daybook.subscriptions (subscriber collate "POSIX");

-- Where nobody has chosen a subscriber's secret for a URL, it is derived from this. So calls that cannot
-- see each other agree on it, and none waits for another.
create table daybook.secret_seed (
    only_row boolean primary key default true check (only_row),
    seed text not null default daybook.new_secret()
);
insert into daybook.secret_seed default values;

-- The latest row is the secret of this subscriber's further topics at this URL.
create table daybook.chosen_secrets (
    digest bytea not null,  -- of the subscriber, the channel, the URL and how often they were forgotten
    id bigint generated by default as identity,
    secret text not null,
    subscriber text collate "C" not null,
    chosen_at timestamptz not null default clock_timestamp(),
    primary key (digest, id)
);
create index chosen_secrets_subscriber on daybook.chosen_secrets (subscriber);

-- Wall-clock promises. The last four columns are where the rule's progress starts, and no scan changes them.
create sequence daybook.rule_revisions;
create table daybook.rules (
    name text collate "C" primary key,
    revision bigint not null default nextval('daybook.rule_revisions'),
    topic text not null,
    type text not null,
    payload jsonb not null,
    timezone text not null,
    cron text,
    local_time timestamp,
    missed text not null check (missed in ('latest', 'all', 'none')),
    expires_after interval,
    fired_to timestamptz not null default now(),
    fired_local timestamp,
    next_due_at timestamptz default now(),
    problem text,
    check ((cron is null) <> (local_time is null))
);
create trigger note_change after insert or delete or update of revision on daybook.rules
for each row execute function daybook.note_rule_change();
-- A scan that kept its progress in this table would make each firing a second time.
create trigger refuse_progress before update of problem on daybook.rules
for each row when (old.revision = new.revision) execute function daybook.refuse_change();

-- How far the scan has come with each rule. next_due_at only says when to look again; firings come from
-- the promise itself.
create table daybook.rule_progress (
    name text collate "C" primary key,
    revision bigint not null,
    fired_to timestamptz not null,  -- firings up to here are made, or precede the rule
    fired_local timestamp,          -- the last one, as the wall clock was to show it
    next_due_at timestamptz,
    problem text
);
create index rule_progress_due on daybook.rule_progress (next_due_at, name) where next_due_at is not null;
create index rule_progress_invalid on daybook.rule_progress (name) where problem is not null;

-- Rules that were made, replaced or removed since a scan last looked.
create table daybook.unscanned_rules (
    id bigint generated always as identity primary key,
    name text collate "C" not null
);

-- Instants: what was published, and each firing of a rule. Pruning leaves a published event its key and
-- its payload's digest, so that publishing it again is still a no-op.
create table daybook.events (
    subject text collate "C" not null,
    version bigint not null,
    topic text collate "C" not null,
    type text not null,
    payload jsonb,
    payload_digest bytea,
    due_at timestamptz not null,
    audience_at timestamptz not null,  -- its subscribers are those of this moment
    published_at timestamptz not null default now(),
    expires_at timestamptz,
    cancelled_at timestamptz,          -- when Daybook itself withdrew it; see also cancellations
    rule_revision bigint,
    local_time timestamp,
    timezone text,
    missed_at timestamptz,             -- a firing that has had no attempt by then is skipped
    primary key (subject, version)
);
create index events_topic on daybook.events (topic, audience_at) where payload is not null;
create index events_age on daybook.events (audience_at) where payload is not null;

-- What daybook.cancel has withdrawn. An event is cancelled if it is here or has cancelled_at.
create table daybook.cancellations (
    subject text collate "C" not null,
    version bigint not null,
    cancelled_at timestamptz not null default now(),
    primary key (subject, version)
);

-- What no scan has handled yet. A row appears when its transaction commits, however late that is,
-- and goes in the transaction that makes its deliveries.
create table daybook.unscanned_events (
    turn_at timestamptz not null,
    id bigint generated always as identity,
    subject text collate "C" not null,
    version bigint not null,
    after_subscriber text collate "C" not null default '',  -- how far a large fan-out has come
    after_channel text collate "C" not null default '',
    topic text collate "C",                                 -- without one, it only gets its turn by time
    after_until timestamptz not null default '-infinity',   -- goes with after_subscriber
    expires_at timestamptz,                                 -- what expires first gets an early turn
    primary key (turn_at, id)
);
create index unscanned_events_topic on daybook.unscanned_events (topic, turn_at, id) where topic is not null;
create index unscanned_events_expiry on daybook.unscanned_events (expires_at) where expires_at is not null;
create table daybook.unscanned_subscriptions (
    id bigint generated always as identity primary key,
    topic text collate "C" not null,
    subscriber text collate "C" not null,
    channel text collate "C" not null,
    since timestamptz not null default now(),
    after_at timestamptz,  -- these three say how far it has come among its topic's events
    after_subject text collate "C" not null default '',
    after_version bigint not null default 0,
    former_url text collate "C",  -- where a webhook's URL was changed
    retimed boolean               -- whether its zone or its quiet hours were
);

create table daybook.deliveries (
    id uuid primary key default daybook.new_delivery_id(),
    version bigint not null,
    endpoint_id bigint not null,
    run_id bigint,
    due_at timestamptz not null,
    scanned_at timestamptz not null,
    next_at timestamptz not null,      -- while pending, when it may next be sent; then, when it ended
    attempts integer not null default 0,
    attempts_used integer not null default 0,  -- since the last replay, leaving out the breaker's probes
    state text collate "C" not null
        check (state in ('pending', 'delivered', 'rejected', 'exhausted', 'expired', 'held', 'cancelled')),
    subject text collate "C" not null,
    subscriber text collate "C" not null,
    channel text collate "C" not null,
    type text not null,
    source text collate "C",           -- null where it comes from the event of this subject and version
    timezone text,
    reason text,                       -- for people; programs read reason_code
    replayed_by text,
    reason_code text check (reason_code in (
        'attempt_failed', 'worker_lost', 'worker_stopped', 'moved', 'source_unavailable', 'source_slow',
        'source_removed', 'bad_row', 'too_late', 'missed_firing', 'before_first_scan', 'endpoint_disabled',
        'event_cancelled', 'rule_replaced', 'sent_by_earlier_rule', 'unsubscribed', 'withdrawn', 'dismissed',
        'forgotten', 'earlier_version', 'quiet_hours', 'skipped')),
    unknown_attempts integer,          -- since the last replay, or null for none; each may have arrived
    ordered boolean,                   -- as its channel, for the index deliveries_order
    was_delivered boolean,             -- true where it was, and someone had it sent again
    deferred_to timestamptz,           -- the end of the last quiet hours that it waited out
    unique (subject, version, subscriber, channel)
);
create index deliveries_queue on daybook.deliveries (endpoint_id, next_at, id) where state = 'pending';
create index deliveries_state on daybook.deliveries (state, id) where state <> 'delivered';
create index deliveries_subscriber on daybook.deliveries (subscriber, id);
-- What was wanted and not delivered, apart from however many firings were skipped by design.
create index deliveries_undelivered on daybook.deliveries (state, endpoint_id, next_at)
where state in ('rejected', 'exhausted', 'held') or state = 'expired' and reason_code = 'too_late';
-- What later versions wait for. A channel that is not ordered pays nothing for it.
create index deliveries_order on daybook.deliveries
    (subject collate "POSIX", subscriber collate "POSIX", channel collate "POSIX", version)
where ordered and state in ('pending', 'rejected', 'exhausted', 'held');

create table daybook.delivery_attempts (
    delivery_id uuid not null,
    started_at timestamptz not null,
    number integer not null,
    seconds real,
    status smallint,
    outcome text not null check (outcome in ('delivered', 'retry', 'rejected', 'unknown')),
    worker text not null,
    address text,                      -- a mail's recipient, or the URL of a webhook from a source
    detail text,
    retry_at timestamptz,              -- when its back-off let the next attempt begin
    primary key (delivery_id, number)
);

-- Deliveries whose source's on_delivered has yet to succeed.
create table daybook.write_backs (
    delivery_id uuid primary key,
    source text collate "C" not null,
    since timestamptz not null default now(),
    tried_at timestamptz not null default '-infinity',
    failures integer not null default 0,
    problem text
);
create index write_backs_turn on daybook.write_backs (source, tried_at);

-- Versions for which on_delivered has run, but not yet with :last true.
create table daybook.partly_written_back (
    source text collate "C" not null,
    subject text collate "C" not null,
    version bigint not null,
    primary key (source, subject, version)
);

-- The keys of pruned deliveries from sources, so that no later scan or backfill repeats one.
create table daybook.spent_keys (digest bytea primary key);

-- "This endpoint may have pending deliveries from floor_at on." Only daybook.wake adds one.
-- Workers read these, so no endpoint's backlog stands in another's way.
create table daybook.wakeups (
    endpoint_id bigint not null,
    wake_at timestamptz not null,
    floor_at timestamptz not null,
    channel text collate "C" not null
);
create index wakeups_due on daybook.wakeups (channel, wake_at, endpoint_id);
-- It has no key, and without this a publication FOR ALL TABLES would make every delete fail.
alter table daybook.wakeups replica identity full;

-- One worker at a time serves an endpoint, which makes its limits hold across workers.
create table daybook.lanes (
    endpoint_id bigint primary key,
    worker text collate "C" not null,  -- the name of its lease
    floor_at timestamptz not null,     -- nothing pending sorts before these two
    floor_id uuid not null default '00000000-0000-0000-0000-000000000000',
    sending uuid[] not null default '{}',
    claimed_at timestamptz
) with (fillfactor = 30);
alter table daybook.lanes alter sending set storage external;

-- How late first attempts were, in seconds, so that no chart has to read the deliveries.
create table daybook.lateness (
    minute timestamptz not null,
    worker text collate "C" not null,
    deliveries bigint not null,
    scan_sum double precision not null,
    scan_max double precision not null,
    queue_sum double precision not null,
    queue_max double precision not null,
    primary key (minute, worker)
);

-- What daybook.exchange gives a worker, which reads it by name into a ClaimedDelivery.
create type daybook.claimed_delivery as (
    id text, endpoint_id bigint, channel text, concurrency integer, failures integer, probe boolean,
    attempts integer, attempts_used integer, replayed boolean,
    subject text, version bigint, subscriber text, type text, due_at timestamptz, source text,
    payload text, address text, timezone text, secret text, old_secret text, conflict_is_success boolean,
    unknown_attempts integer, quiet_hours text, quiet_timezone text
);
