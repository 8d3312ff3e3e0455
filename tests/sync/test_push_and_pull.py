"""`runs push` and `runs pull` copy a run whole, and send only what the other side lacks."""

import dataclasses

import pytest

from runreg.registry import (
    CopiedRun,
    RunFilter,
    archive_runs,
    collect_garbage,
    delete_runs,
    doctor,
    import_paths,
    lineage,
)
from runreg.registry.queries import inventory
from runreg.registry.sync import transfer
from runreg.registry.sync.local import LocalPeer

from support import shared_fixtures
from support.losses import lose_database
from support.stores import scored
from support.team import assert_same_stores, record_everything, rows_of, with_screenshot
from support.trees import contents


def only(report):
    assert report.problems == {}
    (copied,) = report.runs
    return copied


def test_a_run_travels_whole_from_one_member_through_the_server_to_another(team_on_each_database, tmp_path):
    team = team_on_each_database
    ana, bob = team.member("ana"), team.member("bob", "read")
    with ana.open() as registry:
        run_id = record_everything(registry, tmp_path)
    counts = {"episodes": 4, "scalars": 4, "artifacts": 2, "labels": 2, "exclusions": 1, "files": 6, "record": True}
    for copied in (only(ana.push(run_id)), only(bob.pull("latest"))):
        assert dataclasses.replace(copied, bytes=0) == CopiedRun(run_id, **counts)
    assert_same_stores(ana.place, team.place, bob.place)
    with bob.open() as registry:
        assert contents(registry.get_artifact("policy:best").download(tmp_path / "got"))["weights.bin"] == b"weights "
        assert dict(registry.curve(run_id, "loss"))[2] == 0.125
    assert only(ana.push(run_id)) == only(bob.pull(run_id)) == only(ana.pull(run_id)) == CopiedRun(run_id)


@pytest.mark.slow
def test_the_server_can_be_rebuilt_from_what_was_pushed(team, ana, tmp_path):
    with ana.open() as registry:
        archive_runs(registry, record_everything(registry, tmp_path, layout="packed"))
    only(ana.push("latest"))
    before = rows_of(team.place)
    lose_database(team.place)
    doctor(team.place.root, rebuild=True)
    assert rows_of(team.place) == before
    assert len(before["messages"]) == 4


def test_only_what_is_new_is_sent_in_however_many_batches(team, ana, monkeypatch):
    monkeypatch.setattr(inventory, "KEYS_AT_ONCE", 3)
    monkeypatch.setattr(transfer, "BATCH_EPISODES", 2)
    with ana.open() as registry:
        with registry.start_run("agent", model="a") as run:
            with_screenshot(run, "first", b"same picture")
            saved = [run.record(scored(), task=str(number)) for number in range(6)]
        assert only(ana.push(run)).episodes == 7
        with registry.resume_run(run) as run:
            run.writer.editor.add_model("b")
            with_screenshot(run, "second", b"same picture")
        registry.score_many({each.id: {"judge": 0} for each in saved[1:5]})
    copied = only(ana.push(run))
    assert (copied.episodes, copied.scores, copied.files) == (1, 4, 0)
    assert_same_stores(ana.place, team.place)
    with team.place.open() as registry:
        assert [row["id"] for row in registry.list_runs(model="b")] == [run.id]


def test_labels_and_scores_from_both_sides_merge(team, ana, bob):
    with ana.open() as registry, registry.start_run("agent") as run:
        episode = run.record(scored(), task="t")
    only(ana.push(run))
    only(bob.pull(run))
    for member, value in ((ana, "right"), (bob, "wrong")):
        with member.open() as registry:
            registry.label(episode.id, {"verdict": value, member.name: 1})
    with ana.open() as registry:
        registry.score(episode.id, {"local": 1})
    with team.place.open() as registry:
        registry.score(episode.id, {"remote": 2})
    for step in (bob.push, ana.push, ana.pull, bob.pull):
        only(step(run))
    for place in (ana.place, bob.place, team.place):
        with place.open() as registry:
            labels = {label.name: (label.value, label.author) for label in registry.labels(episode.id)}
            assert labels == {"verdict": ("wrong", "bob"), "ana": ("1", "ana"), "bob": ("1", "bob")}
            assert registry.get_episode(episode.id).rewards == {"local": 1, "remote": 2}
    assert rows_of(ana.place) == rows_of(team.place) == rows_of(bob.place)


def test_a_tag_follows_the_side_that_changed_it(team, ana):
    with ana.open() as registry, registry.start_run("agent", tags=["stage=1", "baseline", "kept=1"]) as run:
        pass
    only(ana.push(run))
    with ana.open() as registry:
        registry.tag(run, ["stage=2"], remove="baseline")
    with team.place.open() as registry:
        registry.tag(run, ["kept=2", "seen"])
    assert only(ana.push(run)).record
    assert only(ana.pull(run)).record
    for place in (ana.place, team.place):
        with place.open() as registry:
            assert registry.get_run(run).tags == {"stage": "2", "kept": "2", "seen": None}


def test_versions_keep_their_content_and_links_under_other_numbers(team, ana, bob, tmp_path):
    for member in (ana, bob):
        with member.open() as registry:
            with registry.start_run("train") as trained:
                trained.use_artifact(registry.save_artifact("data", b"shared"))
                version = trained.save_artifact("policy", member.name.encode(), step=5)
            with registry.start_run("eval", of=version) as measured:
                measured.record(scored(), task="t")
        report = member.push(trained, measured)
    assert [copied.notes for copied in report.runs] == [["The copy of policy:v1 is policy:v2."], []]
    with team.place.open() as registry:
        assert [version.ref for version in registry.list_artifacts()] == ["data:v1", "policy:v1", "policy:v2"]
        assert contents(registry.get_artifact("policy:v2").download(tmp_path / "got")) == {"policy": b"bob"}
        assert {node.id for node in lineage(registry, "policy:v2").nodes} >= {trained.id, measured.id}
    only(ana.pull(measured))
    with ana.open() as registry:
        assert registry.get_artifact("policy:v2").sha256 == registry.get_run(measured).evaluates.sha256


def test_the_removal_of_an_alias_travels(team, ana):
    with ana.open() as registry, registry.start_run("train") as run:
        run.save_artifact("policy", b"weights", aliases=["best", "prod"])
    only(ana.push(run))
    with ana.open() as registry:
        registry.alias_artifact("policy:v1", "prod", remove=True)
    only(ana.push(run))
    with team.place.open() as registry:
        assert list(registry.get_artifact("policy:v1").aliases) == ["best"]


def test_a_version_that_the_server_deleted_stays_deleted(team, ana):
    with ana.open() as registry, registry.start_run("train") as run:
        run.save_artifact("policy", b"weights", aliases=["best"])
    only(ana.push(run))
    with team.place.open() as registry:
        registry.delete_artifact("policy:v1")
        collect_garbage(registry)
        assert only(ana.push(run)) == CopiedRun(run.id)
        assert registry.list_artifacts() == []


def test_gc_on_the_server_spares_files_whose_rows_are_still_to_come(team, ana, tmp_path, monkeypatch):
    add = LocalPeer.add

    def collect_and_add(peer, *arguments):
        with team.place.open() as registry:
            assert collect_garbage(registry).blobs == 0
        return add(peer, *arguments)

    with ana.open() as registry:
        run_id = record_everything(registry, tmp_path)
    monkeypatch.setattr(LocalPeer, "add", collect_and_add)
    only(ana.push(run_id))
    assert rows_of(ana.place) == rows_of(team.place)


def test_a_run_that_was_deleted_on_the_server_is_pushed_again_whole(team, ana):
    with ana.open() as registry, registry.start_run("agent", tags=["kept"]) as run:
        run.record(scored(), task="t")
    only(ana.push(run))
    with team.place.open() as registry:
        delete_runs(registry, run)
    assert only(ana.push(run)).episodes == 1
    assert rows_of(ana.place) == rows_of(team.place)


def test_a_running_run_is_running_on_the_server_and_unfinished_in_a_pull(team, ana, bob):
    with ana.open() as registry, registry.start_run("agent") as run, team.place.open() as server:
        episode = run.record(scored(), task="t")
        only(ana.push(run))
        only(bob.pull(run))
        with bob.open() as copy:
            assert (copy.get_run(run).status, server.get_run(run).status) == ("interrupted", "running")
            copy.label(episode.id, {"seen": True})
        assert only(bob.push(run)).labels == only(ana.pull(run)).labels == 1
        assert (registry.get_run(run).status, server.get_run(run).status) == ("running", "running")
    only(ana.pull(run))  # the server's copy is behind, and must not reopen the run
    only(ana.push(run))
    only(bob.pull(run))
    assert_same_stores(ana.place, team.place, bob.place)
    with bob.open() as copy:
        assert copy.get_run(run).status == "completed"


@pytest.mark.slow
@pytest.mark.parametrize("source", ["stagehand", "verifiers"])
def test_imported_runs_travel_unchanged(team, ana, source):
    with ana.open() as registry:
        imported = import_paths(registry, shared_fixtures(source)).runs
    assert imported
    assert ana.push(where=RunFilter()).problems == {}
    assert_same_stores(ana.place, team.place)


@pytest.mark.slow
def test_the_commands_take_the_filters_of_list(team, ana, bob):
    with ana.open() as registry:
        for experiment in ("a", "b"):
            with registry.start_run(experiment, tags={"of": experiment}) as run:
                run.record(scored(), task="t")
    assert "Say which runs to push" in ana.runs("push", code=2).err
    assert ana.runs("push", "--unsent").err == "Nothing is unsent.\n"
    assert ana.runs("push", "-e", "b").out.startswith(f"{run.id}  1 episode (")
    assert [each["episodes"] for each in ana.runs("push", "--mine", "--json").json] == [1, 0]
    assert bob.runs("pull", "--mine").err == "No runs on the server match.\n"
    assert not bob.place.root.exists()
    assert "No run matches 'nothing'" in bob.runs("pull", "nothing", code=2).err
    assert [each["id"] for each in bob.runs("pull", "--tag", "of=b", "--since", "1h", "--json").json] == [run.id]
    assert bob.runs("pull", "--all").out.splitlines()[1] == f"{run.id}  up to date"
    assert bob.runs("push", "--unsent").err == "Nothing is unsent.\n"
