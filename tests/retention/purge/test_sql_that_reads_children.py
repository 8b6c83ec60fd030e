"""A rule's SQL may read the rows that go with its record."""

import pytest

from daybook.retention.purge import locking, steps

PATHS = [f"k{item}/{n}" for item in (1, 2) for n in range(10, 22)]
OF_FILES = {"sql": "array(select path from files where item_id = items.id)"}


@pytest.fixture(autouse=True)
def family(app, disk, small_pages, monkeypatch):
    monkeypatch.setattr(locking, "MOST_BELOW", 1)
    monkeypatch.setattr(locking, "MOST_BELOW_EACH", 1)
    monkeypatch.setattr(steps, "ROWS_A_STEP", 5)
    app.items(1, 1)
    app.sql("""
        create table profiles as select id as item_id, created_at as at from items;
        alter table profiles add foreign key (item_id) references items;
        create table files (id serial primary key, item_id bigint references items, at timestamptz, path text);
        insert into files (item_id, at, path)
        select id, created_at, key || '/' || n from items, generate_series(10, 21) n
    """)
    disk.put(*PATHS)


@pytest.mark.parametrize("table", ["profiles", "files"])
@pytest.mark.parametrize("with_objects", [False, True])
def test_steps_leave_what_gives_the_age(app, disk, table, with_objects):
    files = {"table": "files", "object": {"store": disk.url, "key": "path"}} if with_objects else "files"
    age = {"sql": f"(select max(at) from {table} where item_id = items.id)"}
    run = app.enforce(age=age, delete_with=["profiles", files])
    assert (run.status, app.ids(), disk.stored()) == ("verified", [2], PATHS[12 * with_objects :])


def test_steps_leave_what_gives_the_keys(app, disk):
    run = app.enforce(object={"store": disk.url, "key": OF_FILES}, delete_with=["profiles", "files"])
    assert (run.status, app.ids(), disk.stored()) == ("verified", [2], PATHS[12:])


@pytest.mark.parametrize("key", [OF_FILES, {"sql": "paths_of(id)"}], ids=["directly", "in a function"])
def test_a_writer_of_a_table_that_the_key_reads_is_waited_for(app, disk, key):
    app.sql("""
        alter table files drop constraint files_item_id_fkey;
        create function paths_of(item bigint) returns text[] language plpgsql stable
        as 'begin return array(select path from files where item_id = item); end'
    """)
    app.approved(object={"store": disk.url, "key": key}, delete_with="profiles")
    with app.project.database.connect() as other, other.transaction():
        other.execute("insert into files (item_id, path) values (2, 'k1/10')")
        app.fails("has written to .*files and not committed")
    assert (app.run().status, disk.stored()) == ("verified", ["k1/10", *PATHS[12:]])
