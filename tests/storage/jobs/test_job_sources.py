"""A job's sources are found by name through an index that costs a night very little."""

from contextlib import closing

from sqlalchemy import event, text

from skerry.storage.db.database import Database
from skerry.storage.db.statements import by_index
from skerry.storage.jobs import job_sources
from tests.support.queue import names, new_job


def test_a_source_is_found_among_its_neighbours_by_the_index_of_entries(database):
    every = names(40)
    new_job(database, every)
    job_id, asked = new_job(database, every[::-3]), []

    with database.read() as connection:
        by_index(connection)
        key = job_sources.key_of(connection, job_id)
        event.listen(connection, "before_cursor_execute", lambda *call: asked.append(call[2:4]))
        found = job_sources.numbers_of(connection, key, every)
        query, values = asked[0]
        explain = "EXPLAIN QUERY PLAN" if database.dialect.name == "sqlite" else "EXPLAIN"
        plan = str(connection.exec_driver_sql(f"{explain} {query}", values).all())

    assert found == {name: number for number, name in enumerate(every[::-3])}
    assert "ix_job_sources_entries" in plan


def test_on_postgresql_that_index_takes_under_half_of_a_key_for_each_source(postgres):
    with closing(Database(postgres.new_database())) as database:
        new_job(database, names(5000))
        with database.read() as connection:
            size = connection.scalar(text("SELECT pg_relation_size('ix_job_sources_entries')"))

    assert size / 5000 < 14
