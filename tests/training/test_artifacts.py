"""Artifact versions: saving, naming, downloading and deleting them, and what maintenance does about them."""

import hashlib
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from runreg.layout import staging
from runreg.registry import (
    ConflictError,
    InputError,
    NotFoundError,
    Registry,
    StorageError,
    backup,
    collect_garbage,
    delete_runs,
    doctor,
    import_paths,
)

from support.losses import lose_database
from support.stores import Place
from support.trees import contents, write_tree

CHECKPOINT = {"weights.bin": b"\0\1" * 1000, "config/tokenizer é.json": b"{}", "empty": b""}


def blobs(place):
    return {path.name for path in (place.root / ".runreg/blobs").glob("*/*")}


def blob_of(place, data):
    return next((place.root / ".runreg/blobs").glob(f"*/{hashlib.sha256(data).hexdigest()}"))


def state(registry):
    queries = ("artifact_versions order by 1, 2", "artifact_aliases order by 1, 2", "links order by 1, 2, 3, 4")
    return [registry.list_artifacts(), *(registry.sql(f"select * from {query}") for query in queries)]


def test_equal_content_is_one_version_and_a_shared_file_is_stored_once(place, registry, tmp_path):
    source = write_tree(tmp_path / "step-1", CHECKPOINT)
    with registry.start_run("train") as run:
        first = run.save_artifact("policy", source, kind="checkpoint", step=1, aliases=["best"], metadata={"lr": 1})
        stored = blobs(place)
        again = run.save_artifact("policy", write_tree(tmp_path / "copy", CHECKPOINT), metadata={"lr": 2, "seed": 3})
        (source / "weights.bin").write_bytes(b"later")
        second = run.save_artifact("policy", source, step=2, aliases="best")
    assert (first.ref, again.ref, second.ref) == ("policy:v1", "policy:v1", "policy:v2")
    assert (again.kind, again.step, again.run_id, again.metadata) == ("checkpoint", 1, run.id, {"lr": 1, "seed": 3})
    assert len(blobs(place) - stored) == 2  # the new weights, and the manifest
    named = [registry.get_artifact(ref).version for ref in ("policy", "policy:latest", "policy:best", "policy:v1")]
    assert named == [2, 2, 2, 1]
    assert contents(first.download(tmp_path / "out")) == CHECKPOINT
    assert [(file.path, file.bytes) for file in first.files()] == sorted((k, len(v)) for k, v in CHECKPOINT.items())
    row = registry.sql("select * from artifact_versions order by version")[0]
    assert list(row.items())[:8] == [
        *{"name": "policy", "version": 1, "kind": "checkpoint", "sha256": first.sha256}.items(),
        *{"bytes": 2002, "run_id": run.id, "step": 1, "uri": None}.items(),
    ]
    assert doctor(place.root, place.db).findings == []


def test_bytes_and_a_file_and_a_store_in_memory(tmp_path):
    (tmp_path / "notes").write_bytes(b"text")
    with Registry.open(save=False) as registry, registry.start_run("train") as run:
        assert run.save_artifact("notes", b"text").ref == registry.save_artifact("notes", "notes").ref == "notes:v1"
        assert contents(run.use_artifact("notes").download("out")) == {"notes": b"text"}
    assert sorted(os.listdir(tmp_path)) == ["notes", "out"]


def test_saves_at_the_same_time_get_one_number_for_each_content(place, registry):
    registry.store.create()

    def save(number):
        with place.open() as own:
            return own.save_artifact("policy", b"%d" % (number % 4)).version

    with ThreadPoolExecutor(4) as pool:
        numbers = list(pool.map(save, range(8)))
    assert (sorted(numbers[:4]), numbers[4:]) == ([1, 2, 3, 4], numbers[:4])
    assert doctor(place.root, place.db).findings == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"name": "a:b"}, "name takes"),
        ({"name": "../up"}, "name takes"),
        ({"name": "tag"}, "another meaning"),
        ({"aliases": ["v2"]}, "cannot be an alias"),
        ({"aliases": ["latest"]}, "cannot be an alias"),
        ({"step": -1}, "whole number"),
        ({"reference": True}, "not to bytes"),
        ({"path_or_bytes": "absent"}, "no file or directory 'absent'"),
        ({"path_or_bytes": "two words"}, "encode it as bytes"),
        ({"path_or_bytes": "hollow"}, "holds no file"),
        ({"path_or_bytes": "looped"}, "a directory that holds it"),
        ({"path_or_bytes": "broken"}, "Could not read"),
        ({"path_or_bytes": "piped"}, "neither a file nor a directory"),
        ({"path_or_bytes": "https://example.invalid/x"}, "only be saved as a reference"),
        ({"path_or_bytes": 7}, "not a int"),
    ],
)
def test_bad_input_is_named_and_makes_no_version(sqlite_place, tmp_path, arguments, cause):
    for name in ("hollow", "looped", "broken", "piped"):
        (tmp_path / name).mkdir()
    (tmp_path / "looped/self").symlink_to(tmp_path / "looped")
    (tmp_path / "broken/link").symlink_to(tmp_path / "absent")
    os.mkfifo(tmp_path / "piped/pipe")
    with sqlite_place.open() as registry:
        with pytest.raises(InputError, match=cause):
            registry.save_artifact(**{"name": "policy", "path_or_bytes": b"x"} | arguments)
        assert registry.list_artifacts() == list(sqlite_place.root.glob(".runreg/incoming/*")) == []


def test_links_are_followed_and_the_store_is_left_out_of_its_own_directory(tmp_path):
    write_tree(tmp_path / "cache", {"blob": b"weights"})
    write_tree(project := tmp_path / "project", {"train.py": b"pass"})
    (project / "model").symlink_to(tmp_path / "cache")
    with Registry.open(project / "store") as registry, registry.start_run("train") as run:
        version = run.save_artifact("code", project)
        assert contents(version.download("out")) == {"train.py": b"pass", "model/blob": b"weights"}


def test_a_file_that_is_written_to_meanwhile_makes_no_version(sqlite_place, tmp_path):
    (file := tmp_path / "weights").write_bytes(bytes(2**20 + 1))
    with sqlite_place.open() as registry, pytest.raises(InputError, match="changed while it was being read"):
        registry.save_artifact("policy", file, on_progress=lambda *_: os.truncate(file, 5))


def test_a_download_checks_every_hash_and_stays_in_its_directory(sqlite_place, tmp_path):
    with sqlite_place.open() as registry:
        version = registry.save_artifact("policy", write_tree(tmp_path / "source", CHECKPOINT))
        outside = write_tree(tmp_path / "outside", {"precious": b"mine"})
        (target := tmp_path / "target").mkdir()
        (target / "config").symlink_to(outside)
        with pytest.raises(InputError, match="leads out of"):
            version.download(target)
        (target / "config").unlink()
        (target / "weights.bin").symlink_to(outside / "precious")
        assert (contents(version.download(target)), contents(outside)) == (CHECKPOINT, {"precious": b"mine"})

        (blob := blob_of(sqlite_place, CHECKPOINT["weights.bin"])).chmod(0o644)
        blob.write_bytes(b"\1\0" * 1000)
        with pytest.raises(StorageError, match="damaged"):
            version.download(tmp_path / "second")
        assert "weights.bin" not in contents(tmp_path / "second")
        assert [finding.kind for finding in doctor(sqlite_place.root).findings] == ["damaged_blob"]
        assert backup(registry, tmp_path / "backup").missing[0].startswith("policy:v1: The blob")
        assert registry.save_artifact("policy", tmp_path / "source") == version
        assert doctor(sqlite_place.root).findings == []


def test_another_stores_manifest_cannot_name_a_path_outside(new_place, tmp_path):
    with (theirs := new_place()).open() as registry:
        version = registry.save_artifact("policy", b"x")
        manifest = registry.store.root.blobs.get(version.sha256).replace(b'"policy"', b'"../escaped"')
        journal = registry.store.root.artifacts_file
        journal.write_text(journal.read_text().replace(version.sha256, registry.store.root.blobs.put(manifest)))
    with new_place().open() as registry:
        (problem,) = import_paths(registry, theirs.root).problems
        assert "names no file inside the artifact" in problem.reason
        assert registry.list_artifacts() == []


def test_a_reference_keeps_checksums_and_no_bytes(place, registry, tmp_path):
    source = write_tree(tmp_path / "large checkpoint", CHECKPOINT)
    version = registry.save_artifact("policy", source, reference=True)
    assert (version.uri, version.bytes, blobs(place)) == (source.as_uri(), 2002, {version.sha256})
    assert [file.sha256 for file in version.files()][-1] == hashlib.sha256(CHECKPOINT["weights.bin"]).hexdigest()
    assert contents(version.download(tmp_path / "out")) == CHECKPOINT
    assert contents(registry.save_artifact("one", source / "empty", reference=True).download("one")) == {"empty": b""}
    (source / "weights.bin").write_bytes(b"\1\0" * 1000)
    with pytest.raises(StorageError, match="has changed since"):
        version.download(tmp_path / "later")
    assert registry.save_artifact("policy", source, reference=True).ref == "policy:v2"

    remote = registry.save_artifact(
        "hub", "https://user:hunter2hunter2@models.invalid/m?token=abcdef123", reference=True
    )
    assert (remote.bytes, list(remote.files())) == (None, [])
    assert not any(b"hunter2" in data or b"abcdef123" in data for data in place.files().values())
    with pytest.raises(StorageError, match="only the address"):
        remote.download("hub")


def test_a_version_that_was_used_is_deleted_only_by_force_and_keeps_its_number(place, registry):
    first = registry.save_artifact("data", b"one", aliases=["clean"])
    with registry.start_run("train") as run:
        assert run.use_artifact("data:clean") == run.use_artifact(first) == first
    with pytest.raises(ConflictError, match=run.id):
        registry.delete_artifact("data:v1")
    assert collect_garbage(registry).blobs == 0
    registry.delete_artifact("data:v1", force=True)
    assert (collect_garbage(registry).blobs, blobs(place)) == (2, set())
    assert registry.sql("select relation, target, artifact from links") == [
        {"relation": "uses", "target": first.sha256, "artifact": "data"}
    ]
    assert registry.save_artifact("data", b"two").ref == "data:v2"
    with pytest.raises(NotFoundError, match="The latest is data:v2"):
        registry.get_artifact("data:v1")
    back = registry.save_artifact("data", b"one")
    assert (back.ref, back.aliases) == ("data:v1", [])
    delete_runs(registry, run)
    assert registry.delete_artifact(back).ref == "data:v1"
    assert doctor(place.root, place.db).findings == []


def test_aliases_move_and_are_taken_away(registry):
    first, second = (registry.save_artifact("policy", data) for data in (b"1", b"2"))
    for version in (first, second, first):
        assert registry.alias_artifact(version.ref, "best").aliases == ["best"]
        assert registry.get_artifact("policy:best").ref == version.ref
    with pytest.raises(NotFoundError, match="does not have the alias"):
        registry.alias_artifact(second, "best", remove=True)
    assert registry.alias_artifact(first, "best", remove=True).aliases == []
    with pytest.raises(NotFoundError):
        registry.get_artifact("policy:best")


def test_gc_keeps_the_files_of_a_save_that_is_under_way_and_of_other_versions(place, registry, tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "_MOST_FILES", 1)
    freed = []
    source = write_tree(tmp_path / "source", CHECKPOINT)
    first = registry.save_artifact("a", source, on_progress=lambda *_: freed.append(collect_garbage(registry).blobs))
    assert freed == [0, 0]
    registry.save_artifact("b", source / "weights.bin")
    registry.delete_artifact("b:v1")
    write_tree(place.root / ".runreg/incoming/killed", {"files/partial": b"half"})
    assert collect_garbage(registry).blobs == 1
    assert list(place.root.glob(".runreg/incoming/*")) == []
    assert contents(first.download(tmp_path / "out")) == CHECKPOINT


def test_gc_frees_nothing_while_a_manifest_is_lost_or_the_database_is_behind(sqlite_place):
    with sqlite_place.open() as registry:
        version = registry.save_artifact("policy", b"weights")
        registry.store.root.disk_blobs.path(version.sha256).unlink()
        with pytest.raises(StorageError, match="lists the files of policy:v1"):
            collect_garbage(registry)
        sqlite_place.execute("delete from artifact_entry_rows")
        with pytest.raises(StorageError, match="ahead of the database"):
            collect_garbage(registry)
    assert blob_of(sqlite_place, b"weights")


def test_versions_survive_a_rebuild_a_backup_and_an_import(place, new_place, tmp_path):
    with place.open() as registry:
        registry.save_artifact("gone", b"deleted")
        registry.delete_artifact("gone:v1")
        data = registry.save_artifact("data", b"questions", metadata={"rows": 1})
        with registry.start_run("train") as run:
            run.use_artifact(data)
            run.save_artifact("policy", b"first", step=1, aliases=["best"])
            run.save_artifact("policy", write_tree(tmp_path / "source", CHECKPOINT), step=2, aliases=["best"])
            run.save_artifact("elsewhere", tmp_path / "source", reference=True)
        registry.start_run("eval", of="policy:v1").finish()
        before = state(registry)
        assert backup(registry, tmp_path / "backup").missing == []
    lose_database(place)
    assert doctor(place.root, place.db, rebuild=True).findings == []
    with (other := new_place("sqlite" if place.db else "postgres")).open() as registry:
        for _ in range(2):
            assert import_paths(registry, place.root).problems == []
    for number, copy in enumerate((place, Place(tmp_path / "backup"), other)):
        with copy.open() as registry:
            assert state(registry) == before
            assert contents(registry.get_artifact("policy:best").download(tmp_path / str(number))) == CHECKPOINT
        assert doctor(copy.root, copy.db).findings == []


def test_the_import_of_a_backup_brings_back_a_deleted_version(place, registry, tmp_path):
    registry.save_artifact("policy", b"weights", metadata={"loss": 1})
    backup(registry, tmp_path / "copy")
    registry.delete_artifact("policy:v1")
    collect_garbage(registry)
    for notes in (1, 0):
        assert len(import_paths(registry, tmp_path / "copy").notes) == notes
    version = registry.get_artifact("policy:v1")
    assert (version.metadata, contents(version.download(tmp_path / "out"))) == ({"loss": 1}, {"policy": b"weights"})
    assert doctor(place.root, place.db).findings == []


def test_an_import_numbers_versions_anew_and_their_links_follow(place, new_place):
    with (theirs := new_place()).open() as registry:
        registry.save_artifact("unrelated", b"x")
        with registry.start_run("train") as run:
            made = run.save_artifact("policy", b"theirs", step=5, aliases=["best"])
    with place.open() as registry:
        registry.save_artifact("policy", b"ours", aliases=["best"])
        notes = import_paths(registry, run.path).notes
        assert any("its policy:v1 is policy:v2 in this store" in note for note in notes)
        assert [(v.ref, v.aliases) for v in registry.list_artifacts()] == [("policy:v1", ["best"]), ("policy:v2", [])]
        joined = "select version, l.step from links l join artifact_versions on sha256 = target and name = artifact"
        assert registry.sql(joined) == [{"version": 2, "step": 5}]
        assert contents(registry.get_artifact(made).download("out")) == {"policy": b"theirs"}
        before = state(registry)
    lose_database(place)
    assert doctor(place.root, place.db, rebuild=True).findings == []
    with place.open() as registry:
        assert state(registry) == before
    with new_place().open() as registry:  # a root that has versions and no run is a source too
        with theirs.open() as source:
            delete_runs(source, run)
        import_paths(registry, theirs.root)
        assert [version.ref for version in registry.list_artifacts()] == ["policy:v1", "unrelated:v1"]


def test_two_roots_of_one_database_share_their_versions(new_place, tmp_path):
    first = new_place("postgres")
    second = Place(tmp_path / "second", first.db)
    with first.open() as one, second.open() as two:
        one.save_artifact("policy", b"1")
        assert two.save_artifact("policy", b"2").ref == "policy:v2"
        assert contents(two.get_artifact("policy:v1").download("out")) == {"policy": b"1"}
        assert collect_garbage(one).blobs == collect_garbage(two).blobs == 0
        assert backup(one, tmp_path / "backup").missing == []
        before = state(one)
    lose_database(copy := Place(tmp_path / "backup"))
    assert doctor(copy.root, rebuild=True).findings == []
    with copy.open() as registry:
        assert state(registry) == before
        assert contents(registry.get_artifact("policy:v2").download("out")) == {"policy": b"2"}


def test_a_large_file_is_never_held_in_memory(sqlite_place, new_place, tmp_path):
    with (file := tmp_path / "weights").open("wb") as sparse:
        sparse.truncate(24 * 2**20)
    with sqlite_place.open() as registry, new_place().open() as other:
        registry.save_artifact("warm", b"up")
        import_paths(other, sqlite_place.root)
        tracemalloc.start()
        try:
            registry.save_artifact("policy", file).download(tmp_path / "out")
            backup(registry, tmp_path / "backup")
            import_paths(other, sqlite_place.root)
            assert doctor(sqlite_place.root).findings == []
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < 12 * 2**20
