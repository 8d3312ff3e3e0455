"""How a store of an earlier format gets today's: at the door, in a copy, or by `runs db upgrade`."""

import json
import logging
import multiprocessing
import os
import signal
import tempfile
from contextlib import closing

import pytest

from runreg import migrations
from runreg.registry import Episode, StorageError, archive_runs, doctor, import_paths, index_store, search
from runreg.registry.db import SqliteFile, sqlite
from runreg.registry.recording import archiving
from runreg.registry.store import Store, upgrade

from support.frozen import FORMATS, lay_out
from support.samples import all_rows, populate, run_files
from support.stores import Place, scored

pytestmark = pytest.mark.unmigrated
EARLIER = pytest.mark.parametrize("name", ["1", "2"])
DERIVED = ("field_rows", "task_rows", "tool_call_rows", "setting_rows", "reply_rows", "packed_prompt_rows")
forking = multiprocessing.get_context("fork")


def revision(place):
    return place.execute("select version_num from alembic_version")[0][0]


def rows_of(place):
    with place.open() as registry:
        return all_rows(registry), [(row["truncation_rate"], row["truncation_known"]) for row in registry.list_runs()]


def imported(place, into):
    """Return the rows that today's release makes of a store's records."""
    with into.open() as registry:
        assert not import_paths(registry, place.root).problems
    return rows_of(into)


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The directory that gets temporary copies."""
    (path := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(path))
    return path


@pytest.fixture
def read_only(monkeypatch):
    """File modes would not do, since the tests may run as root."""
    monkeypatch.setattr(SqliteFile, "is_writable", lambda _: False)


@EARLIER
def test_a_reading_command_upgrades_sqlite_and_status_does_not(sqlite_place, new_place, name):
    lay_out(sqlite_place, name)
    expected = imported(sqlite_place, new_place())
    assert sqlite_place.runs("db", "status", "--json").json["state"] == "outdated"
    assert revision(sqlite_place) == f"000{name}"

    listing = sqlite_place.runs("list", "--json")
    assert (len(listing.json), "Upgrading" in listing.err) == (2, True)
    assert sqlite_place.runs("db", "status", "--json").json["state"] == "current"
    assert sqlite_place.runs("list").err == ""
    assert rows_of(sqlite_place) == expected


@EARLIER
def test_postgres_is_upgraded_only_on_request(new_place, name):
    lay_out(place := new_place("postgres"), name)
    files = place.files()
    for command in (["list"], ["sql", "select 1"], ["show"], ["demo"], ["doctor"], ["doctor", "--repair"], ["gc"]):
        assert "Run `runs db upgrade`" in place.runs(*command, code=1).err
    assert (revision(place), place.files()) == (f"000{name}", files)
    assert "Run `runs db upgrade`" in place.runs("doctor", "--rebuild", code=1).err
    assert place.runs("db", "upgrade", "--json").json["state"] == "current"
    assert rows_of(place) == imported(place, new_place())


def die_in_the_third_transaction(place):
    steps, step = iter(range(2)), upgrade._RunUpgrade.step

    def step_and_die(*arguments):
        is_finished = step(*arguments)
        if next(steps, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
        return is_finished

    upgrade.TRANSACTION_SECONDS, upgrade._RunUpgrade.step = 0, step_and_die
    Store.locate(place.root, place.db).set_up()


@EARLIER
def test_an_upgrade_that_is_killed_goes_on_at_the_next_opening(place, new_place, name, monkeypatch, caplog):
    lay_out(place, name)
    expected, files = imported(place, new_place()), run_files(place)
    (process := forking.Process(target=die_in_the_third_transaction, args=(place,))).start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert (revision(place), place.runs("db", "status", "--json").json["state"]) == (migrations.HEAD, "outdated")
    assert place.execute("select max(derived) from run_rows")[0][0] > 0

    monkeypatch.setattr(upgrade, "TRANSACTION_SECONDS", 0)
    monkeypatch.setattr(upgrade, "_REPORT_SECONDS", 0)
    with caplog.at_level(logging.INFO, "runreg"):
        assert rows_of(place) == expected
    assert "% of the episodes are done" in caplog.text
    assert (run_files(place), doctor(place.root, place.db).findings) == (files, [])


def open_together(place, barrier, expected):
    upgrade.TRANSACTION_SECONDS = 0
    barrier.wait()
    assert rows_of(place) == expected


def test_processes_that_open_an_old_store_at_once_all_read_it_whole(sqlite_place, new_place):
    lay_out(sqlite_place, "1")
    arguments = (sqlite_place, forking.Barrier(4), imported(sqlite_place, new_place()))
    processes = [forking.Process(target=open_together, args=arguments) for _ in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 4


def test_a_reader_that_was_opened_first_upgrades_an_old_store_that_appears(sqlite_place):
    with sqlite_place.open() as registry:
        assert registry.list_runs() == []
        lay_out(sqlite_place, "1")
        assert registry.sql("select * from tool_calls")


def test_episodes_that_an_earlier_release_goes_on_recording_get_their_rows(place, registry):
    with registry.start_run("exp") as run:
        run.record(Episode(task="a", traces=[scored()], info={"n": 1}))
        run.record(Episode(task="b", traces=[scored()], info={"n": 2}))
        place.execute("delete from field_rows where episode = 2")
        place.execute("update run_rows set derived = 1")
        run.record(Episode(task="c", traces=[scored()], info={"n": 3}))
        assert [row["value"] for row in registry.sql("select value from fields order by 1")] == ["1", "2", "3"]


@pytest.mark.parametrize("is_archived", [False, True])
def test_rows_from_earlier_rules_are_derived_again(place, registry, monkeypatch, is_archived):
    def stored():
        tables = (*DERIVED, "message_rows", "body_rows", "pack_rows")
        return {table: sorted(place.execute(f"select * from {table}"), key=repr) for table in tables}

    monkeypatch.setattr(archiving, "CHUNK_EPISODES", 3)
    populate(registry)
    with registry.start_run("blocks", config={"n": 1}) as run:
        traced = scored(info={"of_trace": 2})
        run.record(Episode(task={"id": "t", "prompt": "Why?", "answer": 4}, traces=[traced], info={"n": 1}))
        replies = [[{"type": "text", "text": "In a block."}], " "]
        asked = {"role": "user", "content": "Asked."}
        run.record_many(scored(messages=[asked, {"role": "assistant", "content": reply}]) for reply in replies)
    if is_archived:
        archive_runs(registry, *(row["id"] for row in registry.list_runs()))
    expected = stored()
    assert all(expected[table] for table in DERIVED[:5])

    for statement in (
        "delete from reply_rows",
        "delete from field_rows where name = 'info.of_trace'",
        "delete from tool_call_rows",
        "update field_rows set value = 'outdated'",
        "update setting_rows set value = 'outdated'",
        "update task_rows set prompt = 'outdated'",
        "insert into field_rows select run, episode, 999, 'extra', '', null from episode_rows",
        "update message_rows set content = null, reasoning = 'outdated' where content = 'In a block.'",
        "update packed_prompt_rows set digest = 'outdated'",
        "update run_rows set derived = -1",
    ):
        place.execute(statement)
    place.open().close()
    assert stored() == expected


def test_an_upgrade_writes_no_row_that_is_right(sqlite_place):
    with sqlite_place.open() as registry:
        populate(registry)
    for table in ("field_rows", "task_rows", "tool_call_rows", "message_rows", "body_rows"):
        for action in ("insert", "update", "delete"):
            sqlite_place.execute(
                f"create trigger {action}_{table} before {action} on {table} begin select raise(abort, 'written'); end"
            )
    sqlite_place.execute("update run_rows set derived = -1")
    assert sqlite_place.runs("db", "upgrade", "--json").json["state"] == "current"


def test_an_upgrade_removes_the_search_index_and_says_so(sqlite_place, caplog):
    lay_out(sqlite_place, "2")
    sqlite_place.execute("update run_rows set last_indexed = last_episode")
    sqlite_place.execute("insert into stretch_rows select 1, run, run, 1, last_episode from run_rows")
    with sqlite_place.open() as registry:
        assert "`runs index` makes it again" in caplog.text
        found = list(search(registry, "hello"))
        assert found
        assert index_store(registry) == len(registry.sql("select id from episode_history"))
        assert list(search(registry, "hello")) == found


@EARLIER
def test_damaged_records_do_not_stop_an_upgrade_and_a_rebuild_mends_them(sqlite_place, new_place, name):
    lay_out(sqlite_place, name)
    expected = imported(sqlite_place, new_place())
    sqlite_place.execute("update body_rows set body = '{' where episode = 1")
    sqlite_place.execute("delete from body_rows where episode = 2")
    assert {finding.kind for finding in doctor(sqlite_place.root).findings} == {"damaged_record"}
    assert doctor(sqlite_place.root, rebuild=True).findings == []
    assert rows_of(sqlite_place) == expected


@EARLIER
@pytest.mark.parametrize("table", ["run_rows", "message_rows"])
def test_a_rebuild_replaces_an_old_database_that_cannot_be_upgraded(sqlite_place, new_place, name, table):
    lay_out(sqlite_place, name)
    expected = imported(sqlite_place, new_place())
    sqlite_place.execute(f"drop table {table}")
    assert [finding.kind for finding in doctor(sqlite_place.root).findings] == ["database_lost"]
    assert doctor(sqlite_place.root, rebuild=True).findings == []
    assert rows_of(sqlite_place) == expected


@EARLIER
@pytest.mark.usefixtures("read_only")
def test_a_read_only_store_is_read_in_a_copy_and_refuses_writes(sqlite_place, new_place, temporary, name):
    lay_out(sqlite_place, name)
    files = sqlite_place.files()
    with sqlite_place.open() as registry:
        assert len(list(temporary.iterdir())) == 1
        rows, run = all_rows(registry), registry.get_run("latest")
        assert sqlite_place.files() == files
        for write in (
            lambda: registry.tag(run, ["lost"]),
            lambda: registry.label(registry.episodes(run)[0].id, {"lost": 1}),
            lambda: registry.start_run("lost"),
            registry.store.set_up,
        ):
            with pytest.raises(StorageError, match="read-only"):
                write()
        assert all_rows(registry) == rows
    assert doctor(sqlite_place.root).findings == []
    assert (list(temporary.iterdir()), revision(sqlite_place)) == ([], f"000{name}")
    assert rows == imported(sqlite_place, new_place())[0]


@pytest.mark.usefixtures("read_only")
def test_a_reader_of_a_copy_follows_the_stores_owner(sqlite_place, temporary, monkeypatch):
    monkeypatch.setattr(sqlite, "_COPY_REST", 0)
    lay_out(sqlite_place, "2")
    with sqlite_place.open() as registry:
        sqlite_place.execute(f"update run_rows set experiment = '{'longer' * 2000}'")
        assert {row["experiment"] for row in registry.list_runs()} == {"longer" * 2000}
        assert len(list(temporary.iterdir())) == 1
        sqlite_place.runs("tag", "latest", "seen")  # that process can write, and so upgrades the store
        assert "seen" in registry.get_run("latest").tags
        assert list(temporary.iterdir()) == []


@EARLIER
def test_an_import_leaves_an_old_source_alone_and_copies_its_database_once(
    sqlite_place, new_place, temporary, monkeypatch, name
):
    lay_out(sqlite_place, name)
    expected = imported(sqlite_place, new_place())
    for log in sqlite_place.root.glob("*/traces.jsonl"):  # so only the database has the episodes
        log.write_bytes(b"")
    files, copies, mkdtemp = sqlite_place.files(), [], tempfile.mkdtemp
    monkeypatch.setattr(tempfile, "mkdtemp", lambda **options: copies.append(options) or mkdtemp(**options))
    assert imported(sqlite_place, new_place()) == expected
    assert (sqlite_place.files(), len(copies), list(temporary.iterdir())) == (files, 1, [])


@EARLIER
def test_a_backup_keeps_the_format_and_upgrades_nothing(place, new_place, tmp_path, name):
    lay_out(place, name)
    expected = imported(place, new_place())
    place.runs("backup", tmp_path / "copy")
    place.runs("backup", tmp_path / "alone.db")
    copy = Place(tmp_path / "copy")
    for unchanged in (place, copy):
        assert revision(unchanged) == f"000{name}"
        assert json.loads((unchanged.root / ".runreg/store.json").read_text())["format_version"] == int(name)
    with closing(SqliteFile(tmp_path / "alone.db")) as alone:
        assert alone.identity().revision == f"000{name}"
    assert run_files(copy) == run_files(place)
    assert doctor(copy.root).findings == []
    assert rows_of(copy) == expected


def test_every_released_revision_has_a_frozen_store():
    assert [f"000{name}" for name in FORMATS] == list(migrations.REVISIONS)
