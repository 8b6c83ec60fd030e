create table daybook.write_backs (
    delivery_id uuid primary key,
    source text collate "C" not null,
    since timestamptz not null default now(),
    tried_at timestamptz not null default '-infinity',
    failures integer not null default 0,
    problem text
);
create index write_backs_turn on daybook.write_backs (source, tried_at);
create table daybook.partly_written_back (
    source text collate "C" not null,
    subject text collate "C" not null,
    version bigint not null,
    primary key (source, subject, version)
);
