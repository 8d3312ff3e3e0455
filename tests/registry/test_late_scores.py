"""Grading a whole run after it has closed."""

import pytest

from runreg.registry import ConflictError, NotFoundError, Trace, delete_runs, doctor
from runreg.registry.recording import Mirror
from runreg.registry.store import rewrites

from support.stores import assert_one_identity, scored


def closed_run(registry, size):
    with registry.start_run("e", layout="packed") as run:
        return run.record_group([scored()] * size, task="t")


@pytest.fixture
def catch_ups(monkeypatch):
    """Treats every log as large and each rewrite as slow, and lists the rewrites."""
    seen, catch_up = [], Mirror.catch_up
    monkeypatch.setattr(rewrites, "SMALL_BYTES", 0)
    monkeypatch.setattr(rewrites, "_REST", 10**5)
    monkeypatch.setattr(Mirror, "catch_up", lambda *arguments: seen.append(1) or catch_up(*arguments))
    return seen


def test_scoring_each_episode_in_turn_rewrites_the_log_at_the_first_and_at_the_close(place, catch_ups):
    with place.open() as registry:
        episodes = closed_run(registry, 20)
        catch_ups.clear()
        for episode in episodes:
            registry.score(episode.id, {"late": 1.0})
        assert (len(catch_ups), registry.get_run("latest").mean_reward) == (1, 2)
    assert (len(catch_ups), doctor(place.root, place.db).findings) == (2, [])


def test_a_rewrite_that_was_put_off_does_not_bring_a_deleted_runs_files_back(sqlite_place, catch_ups):
    with sqlite_place.open() as registry:
        for episode in closed_run(registry, 2):
            registry.score(episode.id, {"late": 1.0})
        delete_runs(registry, "latest")
    assert [path.name for path in sqlite_place.root.iterdir()] == [".runreg"]


def test_a_process_that_never_closes_its_registry_still_leaves_the_scores_in_the_log(sqlite_place):
    with sqlite_place.open() as registry:
        closed_run(registry, 3)
        script = """from runreg.registry import Registry
from runreg.registry.store import rewrites
rewrites.SMALL_BYTES, rewrites._REST, registry = 0, 10**5, Registry.open()
for episode in registry.episodes("latest"):
    registry.score(episode.id, {"late": 1.0})"""
        assert sqlite_place.python(script).communicate() == ("", "")
        assert [episode.reward for episode in assert_one_identity(registry, "latest")] == [2] * 3


def test_score_many_scores_several_runs_and_can_be_repeated(registry, catch_ups, monkeypatch):
    monkeypatch.setattr("runreg.registry.registry._SCORES_AT_ONCE", 2)
    episodes = closed_run(registry, 5) + closed_run(registry, 1)
    rewards = {episode.id: {"late": at} for at, episode in enumerate(episodes)}
    for _ in range(2):
        assert registry.score_many(rewards, metrics={episodes[0].id: {"m": 3}}, results={episodes[5].id: "ok"}) == 6
    stored = [item for run in (episodes[0].run, episodes[5].run) for item in assert_one_identity(registry, run.id)]
    assert [(item.reward, item.revision) for item in stored] == [(1 + at, 2) for at in range(6)]
    assert (stored[0].metrics, stored[5].result, registry.get_run(stored[0].run.id).mean_reward) == ({"m": 3}, "ok", 3)
    for bad, error in (({"unknown": 1}, NotFoundError), ({episodes[1].id: {"late": 9}}, ConflictError)):
        with pytest.raises(error):
            registry.score_many({episodes[0].id: {"more": 1}} | bad)
    assert registry.get_episode(episodes[0].id) == stored[0]


def test_a_late_score_never_adds_to_a_traces_reward_of_its_name(registry):
    with registry.start_run("e") as run:
        saved = run.record(Trace(rewards={"correct": 1.0}), task="t")
        assert registry.score(saved.id, {"correct": 1}) == saved
        for other in ({"correct": 0.0}, {"correct": {"score": 1.0, "weight": 2}}):
            with pytest.raises(ConflictError, match=r"already has the reward 'correct' \(1.0\)"):
                registry.score(saved.id, other)
        assert registry.score(saved.id, {"correct": 1, "style": 0.5}).rewards == {"style": 0.5}
    assert [episode.reward for episode in assert_one_identity(registry, run.id)] == [1.5]


@pytest.mark.parametrize("trace_first", [True, False])
def test_the_same_holds_for_an_open_episode_in_either_order(sqlite_place, trace_first):
    with sqlite_place.open() as registry, registry.start_run("e") as run, run.episode("t") as episode:
        first, second = (episode.trace(), episode)[:: 1 if trace_first else -1]
        first.score({"correct": 1.0})
        with pytest.raises(ConflictError, match="already has the reward 'correct'"):
            second.score({"correct": 0.0})
        second.score({"correct": 1.0})
        assert episode.finish().reward == 1.0


def test_an_episode_that_was_stored_with_both_scores_is_rebuilt_as_it_was(sqlite_place):
    with sqlite_place.open() as registry, registry.start_run("e") as run:
        saved = run.record({"task": "t", "rewards": {"a": 1.0}, "traces": [{"rewards": {"a": 1.0}}]})
        saved = registry.score(saved.id, {"a": 1.0, "b": 1.0})
    assert saved.reward == 3
    (sqlite_place.root / ".runreg/registry.db").unlink()
    doctor(sqlite_place.root, rebuild=True)
    with sqlite_place.open() as registry:
        assert registry.episodes(run.id) == [saved]


@pytest.mark.parametrize("layout", ["tree", "packed"])
def test_a_score_that_is_sent_again_to_a_closed_run_writes_no_file(registry, monkeypatch, layout):
    with registry.start_run("e", layout=layout) as run:
        saved = run.record(scored(), task="t")
    first = registry.score(saved.id, {"late": 1.0})
    monkeypatch.setattr("runreg.layout.atomic.write", None)
    assert registry.score(saved.id, {"late": 1.0}) == first
