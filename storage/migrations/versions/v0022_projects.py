"""Projects, roles and the audit trail. All that there is goes to the project `default`."""

import sqlalchemy as sa
from alembic import op

from skerry.storage.migrations.columns import MOMENT, SERIAL, optional, required

revision = "0022"
down_revision = "0021"


def _project() -> sa.Column[str]:
    return sa.Column("project", sa.Text, nullable=False, server_default="default")


def upgrade() -> None:
    op.create_table(
        "projects",
        *required(name=sa.Text, limits=sa.JSON, created_at=MOMENT),
        sa.Column("served", sa.Double, nullable=False, server_default="0"),
        sa.PrimaryKeyConstraint("name", name="pk_projects"),
    )
    op.create_table(
        "audit",
        *required(id=SERIAL, at=MOMENT, actor=sa.Text, action=sa.Text),
        *required(kind=sa.Text, subject=sa.Text),
        *optional(detail=sa.Text),
        _project(),
        sa.PrimaryKeyConstraint("id", name="pk_audit"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_audit_project_id", "audit", ["project", "id"])
    for table in ("jobs", "tokens", "tallies"):
        op.add_column(table, _project())
    op.add_column("jobs", sa.Column("created_by", sa.Text))
    op.create_index("ix_jobs_project_created_at", "jobs", ["project", "created_at"])

    op.add_column("tokens", sa.Column("role", sa.Text, nullable=False, server_default="read"))
    op.add_column("tokens", sa.Column("expires_at", MOMENT))
    op.execute("UPDATE tokens SET role = 'admin' WHERE NOT read_only")
    op.execute("ALTER TABLE tokens DROP COLUMN read_only")
    _add_owners()


def _add_owners() -> None:
    op.create_table(
        "graph_owners",
        *required(digest=sa.Text),
        _project(),
        sa.PrimaryKeyConstraint("digest", "project", name="pk_graph_owners"),
        sa.ForeignKeyConstraint(
            ["digest"], ["graphs.digest"], name="fk_graph_owners_digest", ondelete="CASCADE"
        ),
    )
    op.execute("INSERT INTO graph_owners (digest) SELECT digest FROM graphs")
    op.create_table(
        "blob_owners",
        *required(kind=sa.Text, digest=sa.Text, size=sa.BigInteger, created_at=MOMENT),
        _project(),
        sa.PrimaryKeyConstraint("kind", "digest", "project", name="pk_blob_owners"),
        sa.ForeignKeyConstraint(
            ["kind", "digest"],
            ["blobs.kind", "blobs.digest"],
            name="fk_blob_owners_kind",
            ondelete="CASCADE",
        ),
    )
    op.create_index(
        "ix_blob_owners_project_digest_size", "blob_owners", ["project", "digest", "size"]
    )
    of_its_files = (
        "SELECT coalesce(sum(f.size), 0) FROM blob_references r JOIN blobs f ON f.kind = r.kind "
        "AND f.digest = r.digest WHERE r.holder = 'model' AND r.name = b.digest"
    )
    op.execute(
        "INSERT INTO blob_owners (kind, digest, size, created_at) SELECT kind, digest, "
        f"CASE kind WHEN 'model' THEN ({of_its_files}) ELSE size END, CURRENT_TIMESTAMP "
        "FROM blobs b WHERE kind IN ('upload', 'model')"
    )
