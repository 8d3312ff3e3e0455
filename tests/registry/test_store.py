"""Finding, creating, upgrading and refusing stores."""

import multiprocessing
import os
import uuid
from pathlib import Path
from urllib.parse import quote, urlsplit

import psycopg
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from runreg import migrations
from runreg.registry import Episode, InputError, NotFoundError, Registry, StorageError
from runreg.registry.db import postgres_url, tables, views

from support.stores import Place, assert_one_identity, scored


def record_one(place, experiment="e"):
    with place.open() as registry, registry.start_run(experiment, model="m") as run:
        run.record(scored(), task="t")
    return run


@pytest.mark.filterwarnings("ignore:Did not recognize type", "ignore:.*expression-based index")
@pytest.mark.unmigrated
def test_the_revisions_give_the_declared_schema(registry):
    registry.store.create()
    with registry.store.read() as connection:
        dialect = connection.dialect

        def types_differ(_context, _column, declared, found, _type):
            wanted = declared.type.compile(dialect)
            return wanted != "RUNREG_BOOL" and wanted != found.compile(dialect)

        def applies(item, _name, kind, is_found, _other):
            if kind == "index":  # Alembic cannot compare those on expressions
                return not is_found and all(isinstance(part, sa.Column) for part in item.expressions)
            return is_found or kind != "foreign_key_constraint" or item.table not in tables.EPISODE_TABLES

        context = MigrationContext.configure(connection, opts={"compare_type": types_differ, "include_object": applies})
        assert compare_metadata(context, tables.metadata) == []
        indexes = {
            "sqlite": "select name from sqlite_master where type = 'index'",
            "postgresql": "select indexname from pg_indexes where schemaname = 'runreg'",
        }
        declared = {index.name for table in tables.metadata.tables.values() for index in table.indexes}
        assert declared <= set(connection.exec_driver_sql(indexes[dialect.name]).scalars())
        inspector = sa.inspect(connection)
        for table in tables.metadata.tables.values():
            assert inspector.get_pk_constraint(table.name)["constrained_columns"] == table.primary_key.columns.keys()
        found = {
            name: [column["name"] for column in inspector.get_columns(name)] for name in inspector.get_view_names()
        }
    assert found == {view.name: view.c.keys() for view in views.VIEWS}


def test_the_list_of_revisions_is_alembics():
    scripts = ScriptDirectory(Path(migrations.__file__).parent)
    assert [script.revision for script in scripts.walk_revisions()][::-1] == list(migrations.REVISIONS)


def start_together(place, barrier):
    barrier.wait()
    record_one(place)


@pytest.mark.unmigrated
@pytest.mark.slow
def test_sixteen_processes_that_start_at_once_all_succeed(place):
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(16)
    processes = [context.Process(target=start_together, args=(place, barrier)) for _ in range(16)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 16
    assert place.execute("select count(*), sum(episodes) from runs where status = 'completed'") == [(16, 16)]


@pytest.mark.unmigrated
def test_reading_creates_nothing(place):
    with place.open() as registry:
        assert registry.list_runs() == registry.sql("select * from episodes") == []
        assert registry.store.status()["state"] == "missing"
        for read in (registry.get_run, registry.get_episode, registry.get_trace, registry.tag, registry.join_run):
            with pytest.raises(NotFoundError):
                read("latest")
    assert not place.root.exists()
    if place.db:
        assert place.execute("select 1 from pg_namespace where nspname = 'runreg'") == []


@pytest.mark.unmigrated
def test_a_reader_sees_a_store_that_is_created_later(place, registry):
    assert registry.list_runs() == []
    run = record_one(place)
    assert [row["id"] for row in registry.list_runs()] == [run.id]


def test_reading_takes_no_write_lock(place, registry):
    run = record_one(place)
    with place.client() as writer:
        writer.execute("begin" if place.db else "begin immediate")
        writer.execute("update run_rows set error = 'uncommitted'")
        assert registry.get_run(run.id).error is None
        assert (
            len(registry.episodes(run.id)) == len(registry.list_runs()) == len(registry.sql("select 1 from runs")) == 1
        )


def test_a_store_from_a_newer_release_is_refused_untouched(place):
    record_one(place)
    place.execute("update alembic_version set version_num = '9999'")
    before = place.files()
    with pytest.raises(StorageError, match=r"schema 9999, from a newer release.*Nothing was changed"):
        place.open()
    for command in (["db", "upgrade"], ["demo"]):
        assert "newer release" in place.runs(*command, code=1).err
    assert place.files() == before
    assert place.execute("select version_num from alembic_version") == [("9999",)]


def test_a_record_from_a_newer_release_is_refused_by_its_version():
    with pytest.raises(StorageError, match="format 99, from a newer release"):
        Episode.from_json('{"format_version": 99, "a_new_field": 1}')


@pytest.mark.unmigrated
def test_a_migration_that_fails_leaves_nothing_behind(place, monkeypatch):
    upgrade = migrations.upgrade

    def half(connection, revision):
        upgrade(connection, revision)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(migrations, "upgrade", half)
        record_one(place)
    with place.open() as registry:
        assert registry.store.status()["state"] == "missing"
    record_one(place)


@pytest.mark.unmigrated
def test_db_status_and_upgrade(place):
    assert place.runs("db", "status", "--json").json["state"] == "missing"
    assert not place.root.exists()
    upgraded = place.runs("db", "upgrade", "--json")
    assert (upgraded.json["state"], upgraded.json["revision"]) == ("current", migrations.HEAD)
    assert not place.db or urlsplit(place.db).password not in upgraded.out + str(place.files())


def test_the_root_comes_from_the_argument_then_the_variables_and_is_resolved_once(tmp_path, monkeypatch):
    def root(**arguments):
        with Registry.open(**arguments) as registry:
            return registry.store.root.path.relative_to(tmp_path).as_posix()

    assert root() == ".trajectories"
    monkeypatch.setenv("EVAL_TRAJECTORY_ROOT", "stagehand")
    assert root() == "stagehand"
    monkeypatch.setenv("RUNS_ROOT", "ours")
    assert (root(), root(root="given")) == ("ours", "given")
    with Registry.open() as registry:
        monkeypatch.chdir(tmp_path.parent)
        monkeypatch.setenv("RUNS_ROOT", "elsewhere")
        assert registry.start_run("e").path.parent == tmp_path / "ours"


@pytest.mark.unmigrated
def test_a_root_refuses_another_database_by_name(new_place, tmp_path):
    local, team = new_place("sqlite"), new_place("postgres")
    record_one(local)
    record_one(team)
    before = team.files()
    name = urlsplit(team.db).path
    with pytest.raises(InputError, match=f"belongs to the registry in postgresql://.*{name}.*RUNS_DATABASE_URL"):
        Place(team.root).open()
    for other in (team.db, str(tmp_path / "other.db")):
        with pytest.raises(InputError, match=r"belongs to the registry in .*registry\.db"):
            Place(local.root, other).open()
    assert team.files() == before


def test_a_lost_database_is_not_silently_replaced(sqlite_place):
    record_one(sqlite_place)
    (sqlite_place.root / ".runreg/registry.db").unlink()
    with pytest.raises(StorageError, match="doctor --rebuild"):
        sqlite_place.open()


def test_another_tools_sqlite_file_is_left_alone(tmp_path):
    engine = sa.create_engine(f"sqlite:///{tmp_path}/mlflow.db")
    with engine.begin() as connection:
        connection.exec_driver_sql("create table alembic_version (version_num text)")
    with pytest.raises(StorageError, match="not runreg's"):
        Registry.open(db=tmp_path / "mlflow.db")


@pytest.mark.parametrize("db", [None, "sqlite:///{}/a %41?b#c/my.db", "{}/100% ?#.db"])
def test_paths_may_hold_percent_signs_question_marks_hashes_and_spaces(tmp_path, db):
    place = Place(tmp_path / "r 100%25?mode=ro#x", db and db.format(tmp_path))
    run = record_one(place)
    with place.open() as registry:
        assert len(assert_one_identity(registry, run.id)) == len(registry.sql("select id from episodes")) == 1
    assert db is None or Path(place.db.removeprefix("sqlite:///")).is_file()


@pytest.mark.parametrize("password", ["p%ss? w#rd", "50%41/x:y@z"])
@pytest.mark.parametrize("write", [str, lambda text: quote(text, safe="")], ids=["as typed", "encoded"])
@pytest.mark.unmigrated
def test_passwords_may_too_and_an_unprivileged_login_is_enough(new_place, password, write):
    admin, user = new_place("postgres"), f"user_{uuid.uuid4().hex}"
    admin.execute(f"create role {user} login password '{password}'")
    admin.execute(f"create schema runreg authorization {user}")
    try:
        place = Place(admin.root, f"postgresql://{user}:{write(password)}@{admin.db.rpartition('@')[2]}")
        record_one(place)
        assert place.runs("sql", "select count(*) as n from episodes", "--json").json == [{"n": 1}]
        assert not any(password.encode() in content for content in place.files().values())
    finally:
        admin.execute(f"drop owned by {user} cascade")
        admin.execute(f"drop role {user}")


@pytest.mark.parametrize(
    ("url", "label", "password"),
    [
        ("postgres://me:a@b@db:5432/x?sslmode=require", "postgresql://me@db:5432/x?sslmode=require", "a@b"),
        ("postgresql+psycopg://me@db/x?password=s3cret&port=1", "postgresql://me@db/x?port=1", "s3cret"),
        ("postgresql://me:pw@db/x?application_name=a@b", "postgresql://me@db/x?application_name=a@b", "pw"),
        ("postgresql:///x?host=/run/my sockets", "postgresql:///x?host=/run/my%20sockets", None),
    ],
)
def test_a_url_is_named_without_its_password(url, label, password):
    parsed = postgres_url.parse(url)
    assert (parsed.label, parsed.secrets.get("password")) == (label, password)


def test_an_unreachable_database_is_named_without_its_password():
    with pytest.raises(StorageError, match=r"postgresql://me@127\.0\.0\.1:9/x") as raised:
        Registry.open(db="postgresql://me:hunter2 #%@127.0.0.1:9/x")
    assert "hunter2" not in str(raised.value)


@pytest.mark.unmigrated
def test_other_tools_tables_in_the_same_database_are_left_alone(new_place):
    place = new_place("postgres")
    with psycopg.connect(place.db, autocommit=True) as other:
        other.execute("create table runs as select 'theirs' as id")
        other.execute("create table alembic_version as select 'abc123' as version_num")
        run = record_one(place)
        assert other.execute("select * from runs, alembic_version").fetchall() == [("theirs", "abc123")]
        assert other.execute("select count(*) from pg_tables where schemaname = 'public'").fetchone() == (2,)
        assert other.execute("select id from runreg.runs").fetchall() == [(run.id,)]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Needs fork.")
def test_a_process_can_fork_while_another_thread_records(sqlite_place):
    script = """import os, threading
from runreg.registry import Registry
with Registry.open() as registry, registry.start_run("e", layout="packed") as run:
    def record():
        for _ in range(100):
            run.record({"task": "t"})
    (thread := threading.Thread(target=record)).start()
    for _ in range(300):
        if thread.is_alive():
            os.waitpid(os.fork() or os._exit(0), 0)
    thread.join()
    print(registry.get_run(run).episodes)"""
    process = sqlite_place.python(script)
    try:
        assert process.communicate(timeout=60)[0] == "100\n"
    finally:
        process.kill()
