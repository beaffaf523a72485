import json
import subprocess
import sys
from contextlib import closing, suppress

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

from skerry.errors import SkerryError
from skerry.storage.db.database import Database
from skerry.storage.migrations import migrate
from skerry.storage.tables import Base


def schema_of(connection):
    """All but the order of the columns."""
    inspector = inspect(connection)
    parts = (
        inspector.get_columns,
        inspector.get_indexes,
        inspector.get_foreign_keys,
        inspector.get_unique_constraints,
        inspector.get_check_constraints,
    )
    schema = {view: inspector.get_view_definition(view) for view in inspector.get_view_names()}
    for table in inspector.get_table_names():
        described = [each for part in parts for each in part(table)]
        described += [inspector.get_pk_constraint(table), inspector.get_table_options(table)]
        schema[table] = sorted(json.dumps(each, default=str, sort_keys=True) for each in described)
    if connection.dialect.name == "sqlite":
        counted = "SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'"
        schema["never reuse an id"] = set(connection.scalars(text(counted)))
        unreflected = "SELECT sql FROM sqlite_master WHERE type = 'index' AND sql LIKE '%))'"
        schema["by expressions"] = set(connection.scalars(text(unreflected)))
    schema["revision"] = connection.scalar(text("SELECT version_num FROM skerry_version"))
    return schema


def test_the_migrations_make_the_tables_of_a_new_database(database):
    with database.write() as connection:
        new = schema_of(connection)
        for view in inspect(connection).get_view_names():
            connection.execute(text(f"DROP VIEW {view}"))
        Base.metadata.drop_all(connection)
        connection.execute(text("DROP TABLE skerry_version"))

        migrate(connection)

        context = MigrationContext.configure(connection, opts={"version_table": "skerry_version"})
        assert compare_metadata(context, Base.metadata) == []
        assert schema_of(connection) == new


def test_processes_that_start_together_all_get_the_new_database(database_url):
    code = f"from skerry.storage.db.database import Database; Database({database_url!r})"

    starters = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(3)]

    assert [starter.wait() for starter in starters] == [0, 0, 0]


def test_a_database_from_a_newer_release_is_refused(database, database_url):
    with database.write() as connection:
        connection.execute(text("UPDATE skerry_version SET version_num = '9999'"))

    with pytest.raises(SkerryError, match="newer Skerry"):
        Database(database_url)


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "notes.db").write_text("not a database, though long enough to look like one" * 9)

    with pytest.raises(SkerryError, match=r"notes\.db: file is not a database"):
        Database(f"sqlite:///{tmp_path / 'notes.db'}")


def test_a_password_stays_out_of_errors():
    with pytest.raises(SkerryError) as caught:
        Database("mysql://me:hunter2@127.0.0.1/db")

    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("fails", [False, True])
def test_only_the_transaction_that_asks_for_it_skips_the_wait_for_the_disk(tmp_path, fails):
    def level(connection):
        return connection.exec_driver_sql("PRAGMA synchronous").scalar()

    with closing(Database(f"sqlite:///{tmp_path}/a.db")) as database:
        with suppress(KeyError), database.write(outlasts_machine=False) as connection:
            during = level(connection)
            if fails:
                raise KeyError
        with database.write() as connection:
            assert (during, level(connection)) == (1, 2)  # NORMAL and FULL.
