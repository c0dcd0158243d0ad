"""Create or upgrade the schema. Alembic is imported only for an upgrade."""

from pathlib import Path

from sqlalchemy import (
    Column,
    Connection,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    insert,
    inspect,
    select,
)

from harness.errors import HarnessError
from harness.store import schema

REVISIONS = ("0001", "0002", "0003", "0004", "0005", "0006")
"""Every migration, oldest first. A test checks this against the files."""
HEAD = REVISIONS[-1]
_ONLY_GROWS = "the history only grows"
_REFUSALS = {
    "postgresql": "EXECUTE FUNCTION refuse_change()",
    "sqlite": f"BEGIN SELECT RAISE(ABORT, '{_ONLY_GROWS}'); END",
}
# As Alembic makes it.
_VERSION = Table(
    "alembic_version",
    MetaData(),
    Column("version_num", String(32), nullable=False),
    PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)
_REVISION = select(_VERSION.c.version_num)


def scripts_folder() -> Path:
    """Return the folder of the migrations: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    packaged = package / "_migrations"
    if packaged.is_dir():
        return packaged
    return package.parent / "migrations"


def revision_of(connection: Connection, location: str) -> str | None:
    """Return the schema's revision, or None for a blank database. Raises if we cannot use or upgrade it."""
    tables = inspect(connection).get_table_names()
    revision = None
    if _VERSION.name in tables:
        revision = connection.scalar(_REVISION)
    if revision is None and set(tables) - {_VERSION.name}:
        raise HarnessError(
            "history_foreign", f"{location} is a database, but not a history; choose another --db"
        )
    _refuse_newer(revision, location)
    return revision


def require_known(connection: Connection, location: str) -> None:
    """Raise if an existing history is newer than this release. Unlike `revision_of`, it lists no tables."""
    _refuse_newer(connection.scalar(_REVISION), location)


def _refuse_newer(revision: str | None, location: str) -> None:
    if revision is not None and revision not in REVISIONS:
        raise HarnessError(
            "history_newer",
            f"{location} has schema {revision}, newer than this release knows ({HEAD}), and was left "
            "untouched; upgrade remediation-harness",
        )


def create(connection: Connection) -> None:
    """Give a blank database the schema that the migrations would. A test checks that the two agree.

    Loading Alembic to run them would add a third to the first `evaluate`.
    """
    schema.metadata.create_all(connection, checkfirst=False)
    for table in schema.metadata.sorted_tables:
        if table is not schema.outbox:
            _make_append_only(connection, table.name)
    allow_pruning(connection)
    _VERSION.create(connection, checkfirst=True)
    connection.execute(insert(_VERSION).values(version_num=HEAD))


def upgrade(connection: Connection, revision: str = HEAD) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    # Alembic's options go through configparser, to which a bare % is a substitution.
    config.set_main_option("script_location", str(scripts_folder()).replace("%", "%%"))
    command.upgrade(config, revision)


def append_only(name: str) -> None:
    """Have the database itself refuse to change or delete a table's rows. Migrations call this."""
    from alembic import op

    _make_append_only(op.get_bind(), name)


def allow_pruning(connection: Connection) -> None:
    """Let a scan's file be emptied, and an empty one be filled. Any other change is still refused."""
    trigger = "scan_files_no_update"
    is_refused = "new.digest <> old.digest OR (length(old.packed) > 0 AND length(new.packed) > 0)"
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"DROP TRIGGER {trigger} ON scan_files")
    else:
        connection.exec_driver_sql(f"DROP TRIGGER {trigger}")
    connection.exec_driver_sql(
        f"CREATE TRIGGER {trigger} BEFORE update ON scan_files FOR EACH ROW WHEN ({is_refused}) "
        f"{_REFUSALS[connection.dialect.name]}"
    )


def _make_append_only(connection: Connection, name: str) -> None:
    verbs = ["update", "delete"]
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(
            "CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$BEGIN RAISE integrity_constraint_violation USING MESSAGE = '{_ONLY_GROWS}'; END$$"
        )
        verbs.append("truncate")
    refusal = _REFUSALS[connection.dialect.name]
    for verb in verbs:
        connection.exec_driver_sql(f"CREATE TRIGGER {name}_no_{verb} BEFORE {verb} ON {name} {refusal}")
