import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from skerry.errors import SkerryError
from skerry.storage.database import Database
from skerry.storage.tables import Base


def test_the_migrations_make_the_tables_that_the_code_expects(database):
    with database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "skerry_version"})

        assert compare_metadata(context, Base.metadata) == []


def test_processes_that_start_together_all_get_the_new_database(database_url):
    code = f"from skerry.storage.database import Database; Database({database_url!r})"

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
