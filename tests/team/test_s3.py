"""Blobs in a bucket, on moto's S3 server."""

import json
import multiprocessing
import shutil
import sys

import pytest

from runreg.registry import (
    ConflictError,
    InputError,
    Registry,
    StorageError,
    backup,
    collect_garbage,
    delete_runs,
    doctor,
    import_paths,
)
from runreg.runner import evaluate

from support.stores import Place, scored

NOWHERE = "http://127.0.0.1:9"


def record(registry, *contents, layout="tree"):
    with registry.start_run("agent", model="m", layout=layout) as run, run.episode("t") as episode:
        episode.add_trace(scored())
        for number, content in enumerate(contents):
            episode.attach(f"{number}.bin", content)
    return episode.finish()


def in_bucket(place, bucket):
    return Registry.open(place.root, place.db, artifacts=bucket.url)


def on_disk(place):
    return sorted(path.read_bytes() for path in place.root.glob(".runreg/blobs/*/*"))


def kinds(place, **options):
    return sorted(finding.kind for finding in doctor(place.root, place.db, **options).findings)


def test_a_store_remembers_its_bucket_and_copies_of_it_are_whole(place, bucket, new_place, tmp_path, monkeypatch):
    with in_bucket(place, bucket) as registry:
        assert (registry.list_runs(), place.root.exists(), bucket.objects()) == ([], False, {})
        tree = record(registry, b"one", b"one")
    with place.open() as registry:
        packed = record(registry, b"two", layout="packed")
        assert (bucket.blobs(), on_disk(place)) == ([b"one", b"two"], [])
        assert (place.root / tree.dir / "artifacts/1.bin").read_bytes() == b"one"
        assert registry.read_artifact(packed.id, "0.bin") == b"two"
        assert backup(registry, tmp_path / "backup").missing == []
    assert place.execute("select artifacts from root_rows") == [(bucket.url,)]
    assert not any(b"dummy-" in content for content in place.files().values())
    with new_place("sqlite").open() as other:
        assert import_paths(other, place.root).problems == []
        assert other.read_artifact(packed.id, "0.bin") == b"two"

    with pytest.raises(InputError, match=f"keeps its artifacts in {bucket.url}, not in s3://other"):
        Registry.open(place.root, place.db, artifacts="s3://other")
    monkeypatch.setenv("RUNS_ARTIFACTS", "s3://other")
    monkeypatch.setenv("AWS_ENDPOINT_URL", NOWHERE)
    with place.open() as registry:
        assert len(registry.list_runs()) == 2
        assert registry.read_artifact(tree.id, "0.bin") == b"one"
        with pytest.raises(InputError, match="Unset --artifacts and RUNS_ARTIFACTS"):
            record(registry)
    copy = Place(tmp_path / "backup")
    assert (kinds(copy), on_disk(copy)) == ([], [b"one", b"two"])


def test_blobs_on_disk_move_to_the_bucket_once_no_run_is_live(sqlite_place, bucket):
    place = sqlite_place
    with place.open() as registry:
        old = record(registry, b"old", layout="packed")
        with registry.start_run("live"), in_bucket(place, bucket) as eager, pytest.raises(ConflictError, match="yet"):
            record(eager)
        assert place.runs("db", "upgrade", "--artifacts", f"{bucket.url}/", "--json").json["artifacts"] == bucket.url
        record(registry, b"new")  # it was open before the move
        assert (bucket.blobs(), on_disk(place)) == ([b"new", b"old"], [b"old"])
        bucket.change(b"old", b"bad")
        assert (collect_garbage(registry).blobs, kinds(place)) == (0, ["damaged_blob"])
        assert (kinds(place, repair=True), collect_garbage(registry).blobs, on_disk(place)) == ([], 1, [])
        assert registry.read_artifact(old.id, "0.bin") == b"old"


def test_a_bucket_that_cannot_be_used_stops_an_eval_before_any_call(sqlite_place, bucket, server, monkeypatch):
    def refusal(kind=StorageError, location=bucket.url, **variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.delenv(name) if value is None else patch.setenv(name, value)
            with pytest.raises(kind) as caught:
                evaluate("arithmetic", model="m", base_url=server.url, root=sqlite_place.root, artifacts=location)
        assert (server.requests, sqlite_place.root.exists()) == ([], False)
        assert "dummy-" not in str(caught.value)
        return str(caught.value)

    for location in ("bucket/x", "gs://bucket", "s3://", "s3://bucket/../x", "s3://id:dummy-secret@bucket/x"):
        assert "must be s3://BUCKET" in refusal(InputError, location)
    assert "no such bucket" in refusal(location="s3://absent/x")
    assert "Check AWS_ENDPOINT_URL" in refusal(AWS_ENDPOINT_URL=NOWHERE)
    no_keys = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
    assert "127.0.0.1:9/latest/api/token" in refusal(**no_keys)
    assert "AWS_EC2_METADATA_DISABLED rules out" in refusal(**no_keys, AWS_EC2_METADATA_DISABLED="true")
    bucket.ask("POST", "moto-api/reset-auth", b"0")  # moto now checks keys, and knows none
    try:
        assert "access was refused (InvalidAccessKeyId)" in refusal()
    finally:
        bucket.ask("POST", "moto-api/reset-auth", b"inf")
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    assert "needs the `s3` extra" in refusal()


def test_no_row_names_a_blob_that_the_bucket_did_not_take(sqlite_place, bucket):
    with in_bucket(sqlite_place, bucket) as registry, registry.start_run("agent") as run:
        for content in bucket.objects().values():
            bucket.change(content, None)
        bucket.ask("DELETE", bucket.name)
        with pytest.raises(StorageError, match="no such bucket"), run.episode("t") as episode:
            episode.attach("a.bin", b"lost")
    assert sqlite_place.execute("select count(*) from artifact_rows") == [(0,)]
    with sqlite_place.open() as registry, pytest.raises(StorageError, match="no such bucket"):
        registry.open_runs.take_over(registry.get_run(run.id))


def test_a_forked_process_is_refused_and_does_not_hang(sqlite_place, bucket):
    def attach():
        with pytest.raises(StorageError, match="`spawn`"):
            run.episode("t").attach("a.bin", b"forked")

    with in_bucket(sqlite_place, bucket) as registry, registry.start_run("agent") as run:
        child = multiprocessing.get_context("fork").Process(target=attach, daemon=True)
        child.start()
        child.join(30)
        assert child.exitcode == 0


def test_gc_frees_only_what_no_store_and_no_live_run_needs(new_place, bucket, tmp_path):
    ours, unrelated, copy = new_place("sqlite"), new_place("sqlite"), Place(tmp_path / "copy")
    with in_bucket(ours, bucket) as registry, in_bucket(unrelated, bucket) as other:
        record(other, b"shared", b"theirs")
        delete_runs(registry, record(registry, b"shared", b"wanted again").run.id)
        with registry.start_run("live") as run, run.episode("t") as episode:
            episode.attach("a.bin", b"wanted again")
            assert collect_garbage(registry).kept_for_live_runs == 2
        assert (collect_garbage(registry, dry_run=True).blobs, len(bucket.blobs())) == (1, 4)
        assert (collect_garbage(registry).blobs, bucket.blobs()) == (1, [b"shared", b"theirs", b"wanted again"])

    shutil.copytree(ours.root, copy.root)
    with ours.open() as registry, copy.open() as copied:
        delete_runs(copied, run.id)
        assert "registry.db on" in copy.runs("gc").out
        record(copied, b"the copy's")
        (holder,) = collect_garbage(registry).shared_with
        assert (str(copy.root) in holder, len(bucket.blobs())) == (True, 4)
        assert collect_garbage(registry, take_over=True).blobs == 1
        assert (collect_garbage(registry).shared_with, kinds(ours), kinds(unrelated)) == ([], [], [])


def test_doctor_mends_either_side_and_tells_an_outage_from_a_loss(sqlite_place, bucket, monkeypatch):
    place = sqlite_place
    with in_bucket(place, bucket) as registry:
        tree, packed = record(registry, b"gone", b"flipped", b"kept"), record(registry, b"only", layout="packed")
    bucket.change(b"gone", None)
    bucket.change(b"flipped", b"FLIPPED")
    bucket.change(b"only", b"ONLY")
    (place.root / tree.dir / "artifacts/2.bin").unlink()
    assert kinds(place) == ["damaged_blob", "damaged_blob", "missing_blob", "missing_file"]
    assert kinds(place, repair=True) == ["damaged_blob"]
    with place.open() as registry:
        with pytest.raises(StorageError, match="is damaged"):
            registry.read_artifact(packed.id, "0.bin")
        record(registry, b"only")
    assert (kinds(place), bucket.blobs()) == ([], [b"flipped", b"gone", b"kept", b"only"])

    (place.root / ".runreg/store.json").write_text("{")
    assert kinds(place, rebuild=True) == []
    assert json.loads((place.root / ".runreg/store.json").read_text())["artifacts"] == bucket.url
    (place.root / ".runreg/registry.db").unlink()
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", NOWHERE)
        assert kinds(place, rebuild=True) == ["unreachable_bucket"]
    assert (kinds(place), place.execute("select artifacts from root_rows")) == ([], [(bucket.url,)])
