"""`runs doctor`, with --repair and --rebuild."""

import shutil

import pytest

from runreg.registry import ConflictError, StorageError, backup, collect_garbage, doctor

from support.samples import all_rows, populate, run_files
from support.stores import Place, assert_one_identity, scored


def kinds(findings):
    return sorted(finding.kind for finding in findings)


def lose_database(place):
    if place.db:
        place.execute("drop schema runreg cascade")
    for path in place.root.glob(".runreg/registry.db*"):
        path.unlink()


def test_repair_writes_every_file_again_byte_for_byte_and_keeps_what_it_replaces(place, registry):
    tree, packed = populate(registry)
    assert doctor(place.root, place.db).findings == []
    (tree.path / "NOTES.md").write_text("mine")
    sound = run_files(place)

    shutil.rmtree(packed.path)
    shutil.rmtree(tree.path / "odd")
    (tree.path / "traces.jsonl").write_bytes((tree.path / "traces.jsonl").read_bytes().replace(b"Hello", b"Jello"))
    (tree.path / "run.json").write_text("{")
    (tree.path / "experiment.json").unlink()
    (tree.path / "superseded.jsonl").unlink()
    (tree.path / "superseded.jsonl").mkdir()
    (tree.path / "group" / f"{tree.id}-3").mkdir()
    next(place.root.glob(".runreg/blobs/*/*")).unlink()
    damaged = place.files()

    expected = ["damaged_file"] * 3 + ["missing_blob"] + ["missing_file"] * 6 + ["stray_file"]
    found = place.runs("doctor", "--json", code=1).json
    assert sorted(finding["kind"] for finding in found["findings"]) == expected
    assert run_files(place).items() <= damaged.items()
    assert "Repaired: " in place.runs("doctor", "--repair").out
    assert (doctor(place.root, place.db).findings, run_files(place)) == ([], sound)
    assert registry.read_artifact(registry.episodes(tree.id)[-1].id, "shots/final.png") == b"pixels"
    for name in ("traces.jsonl", "run.json"):
        (kept,) = place.root.glob(f".runreg/replaced/*/{tree.dir}/{name}")
        assert kept.read_bytes() == damaged[f"{tree.dir}/{name}"]


def test_what_cannot_be_repaired_stays_a_finding(place, registry):
    populate(registry)
    blob = next(place.root.glob(".runreg/blobs/*/*"))
    blob.chmod(0o644)
    blob.write_bytes(b"the episode's copy is this very file")
    place.execute("update run_rows set episodes = 99")
    checkup = doctor(place.root, place.db, repair=True)
    assert (kinds(checkup.findings), kinds(checkup.repaired)) == (["damaged_blob"], ["wrong_totals"] * 2)


@pytest.mark.parametrize("loss", ["missing", "corrupt", "all of .runreg", "one body"])
@pytest.mark.unmigrated
def test_rebuild_gives_the_same_rows_and_touches_no_file(place, loss):
    with place.open() as registry:
        tree, _ = populate(registry)
        rows, episodes = all_rows(registry), registry.episodes(tree.id, history=True)
    files = run_files(place)
    if loss == "one body":
        place.execute("update body_rows set body = '{' where episode = 2")
    elif loss != "corrupt":
        lose_database(place)
    elif place.db:
        place.execute("drop table message_rows cascade")
    else:
        with (place.root / ".runreg/registry.db").open("r+b") as database:
            database.seek(3 * 4096)
            database.write(b"\xff" * 20_000)
    if loss == "all of .runreg":
        shutil.rmtree(place.root / ".runreg")

    assert set(kinds(doctor(place.root, place.db, repair=True).findings)) == {
        "damaged_record" if loss == "one body" else "database_lost"
    }
    assert run_files(place) == files
    assert doctor(place.root, place.db, rebuild=True).findings == []
    with place.open() as registry:
        assert (all_rows(registry), run_files(place)) == (rows, files)
        assert sorted(registry.episodes(tree.id, history=True), key=lambda episode: episode.id) == episodes
        registry.start_run("later").finish()
    if loss == "corrupt" and not place.db:
        assert list(place.root.glob(".runreg/replaced/*/registry.db"))


def test_rebuild_brings_an_older_copy_of_the_database_up_to_the_files(sqlite_place, tmp_path):
    with sqlite_place.open() as registry:
        with registry.start_run("e") as run:
            first = run.record(scored(), task="t")
            backup(registry, tmp_path / "old.db")
            run.record(scored(), task="t")
        registry.score(first.id, {"late": 1.0})
        populate(registry)
        rows = all_rows(registry)
    lose_database(sqlite_place)
    shutil.copy(tmp_path / "old.db", sqlite_place.root / ".runreg/registry.db")

    files = sqlite_place.files()
    assert kinds(doctor(sqlite_place.root, repair=True).findings) == ["unknown_episodes", "unknown_run", "unknown_run"]
    with sqlite_place.open() as registry:
        for destructive in (
            lambda: registry.open_runs.take_over(registry.get_run(run.id)),
            lambda: collect_garbage(registry),
        ):
            with pytest.raises(StorageError, match="doctor --rebuild"):
                destructive()
    assert all(sqlite_place.files()[name] == files[name] for name in files if "registry.db" not in name)
    assert doctor(sqlite_place.root, rebuild=True).findings == []
    with sqlite_place.open() as registry:
        assert all_rows(registry) == rows


def test_a_run_that_lost_its_record_too_keeps_its_episodes(sqlite_place):
    with sqlite_place.open() as registry:
        tree, packed = populate(registry)
        rows = all_rows(registry)
    lose_database(sqlite_place)
    (tree.path / "run.json").unlink()
    (packed.path / "run.json").write_text("")

    checkup = doctor(sqlite_place.root, rebuild=True)
    assert (checkup.findings, sum("tags may be lost" in note for note in checkup.notes)) == ([], 2)
    with sqlite_place.open() as registry:
        assert all(all_rows(registry)[name] == rows[name] for name in ("episode_history", "traces", "messages"))
        assert (registry.get_run(tree).experiment, registry.get_run(packed).models) == ("agent", ["a", "b"])


def test_a_damaged_id_is_damage_and_a_later_score_is_not(sqlite_place, tmp_path):
    with sqlite_place.open() as registry:
        with registry.start_run("e", layout="packed") as run:
            saved = run.record(scored())
        log = run.path / "traces.jsonl"
        log.write_text(log.read_text().replace(saved.id, "f" * 32))
        assert kinds(doctor(sqlite_place.root, repair=True).repaired) == ["damaged_file"]
        backup(registry, tmp_path / "old.db")
        registry.score(saved.id, {"late": 1.0})
    shutil.copy(tmp_path / "old.db", sqlite_place.root / ".runreg/registry.db")
    assert kinds(doctor(sqlite_place.root, repair=True).findings) == ["unknown_episodes"]


@pytest.mark.unmigrated
def test_a_root_whose_server_is_gone_is_rebuilt_into_one_that_is_named_but_never_into_the_default(new_place):
    old, new = new_place("postgres"), new_place("postgres")
    with old.open() as registry:
        populate(registry)
        rows = all_rows(registry)
    assert "belongs to the registry" in Place(old.root).runs("doctor", "--rebuild", code=2).err
    assert doctor(old.root, new.db, rebuild=True).findings == []
    with Place(old.root, new.db).open() as registry:
        assert all_rows(registry) == rows


def test_doctor_is_safe_beside_a_live_run(place, registry):
    with registry.start_run("e") as run:
        run.record(scored())
        with run.episode("t") as episode:
            episode.attach("a.txt", "not committed yet")
            assert episode.path.is_dir()
            for options in ({}, {"repair": True}, {"rebuild": True}):
                checkup = doctor(place.root, place.db, **options)
                assert (checkup.findings, checkup.repaired) == ([], [])
                assert "is live" in checkup.notes[0]
            assert episode.path.is_dir()
    assert len(assert_one_identity(registry, run.id)) == 2


def test_a_database_is_not_rebuilt_under_a_live_writer(sqlite_place):
    with sqlite_place.open() as registry, registry.start_run("e") as run:
        database = sqlite_place.root / ".runreg/registry.db"
        database.rename(database.with_name("moved"))
        with pytest.raises(ConflictError, match=f"{run.id} is still being written"):
            doctor(sqlite_place.root, rebuild=True)
        database.with_name("moved").rename(database)


def test_another_roots_files_are_not_called_missing_and_no_store_is_made(new_place, tmp_path):
    team = new_place("postgres")
    with team.open() as registry:
        populate(registry)
    shutil.rmtree(team.root)
    for db in (team.db, None):
        assert doctor(tmp_path / "laptop", db, rebuild=True).findings == []
    assert not (tmp_path / "laptop").exists()
