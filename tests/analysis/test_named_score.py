"""Every reader of an episode's named score gives the value that `Episode.named_score` gives."""

import csv
import math

import pytest

from runreg.registry import Episode, Trace, compare, export_runs, summarize
from runreg.registry.analysis import task_rollouts
from runreg.registry.braintrust.spans import episode_rows
from runreg.registry.queries import RunSnapshot
from runreg.registry.records import Secrets


def agent(reward=None, **fields):
    return Trace(rewards={"x": reward}, **fields)


def judge(reward):
    return agent(reward, agent={"name": "judge", "trainable": False})


CASES = {
    "several traces": ({"traces": [agent(1), agent(0), agent(0.5)]}, 0.5),
    "a judge beside an agent": ({"traces": [agent(1), judge(0)]}, 1),
    "only judges have it": ({"traces": [agent(), judge(0.25), judge(0.75)]}, 0.5),
    "its own": ({"rewards": {"x": 0.25}, "traces": [agent(1), judge(1)]}, 0.25),
    "its own is 0": ({"rewards": {"x": 0}, "traces": [agent(1)]}, 0),
    "its own is None": ({"rewards": {"x": None}, "traces": [agent(0.75)]}, 0.75),
    "its own is NaN": ({"rewards": {"x": math.nan}, "traces": [agent(0.75)]}, 0.75),
    "a trace's is not finite": ({"traces": [agent(math.nan), agent(math.inf), agent(0.5), agent()]}, 0.5),
    "weighted": ({"traces": [agent(0.5, weights={"x": 4})]}, 0.5),
    "a metric of the same name": ({"metrics": {"x": 9}, "traces": [agent(0.5, metrics={"x": 7})]}, 0.5),
    "only a metric": ({"traces": [Trace(metrics={"x": 7}), Trace(metrics={"x": 8})]}, 7.5),
    "none is finite": ({"traces": [agent(math.nan), judge(None)]}, None),
}


def test_every_reader_gives_an_episodes_named_score(registry, tmp_path):
    for case, (fields, expected) in CASES.items():
        with registry.start_run("exp", layout="packed") as run:
            episode = run.record(Episode(task="t", **fields))
        kind = "metric" if case == "only a metric" else "reward"
        export_runs(registry, run.id, path := tmp_path / f"{run.id}.csv")
        (row,) = csv.DictReader(path.read_text().splitlines())
        with registry.store.read() as connection:
            in_sql = [total for _, total, _ in RunSnapshot.of(connection, run.id).score_totals("x")]
        options = {"model": None, "where": None, "reviewed": False, "limit": 1}
        found = {
            "record": episode.named_score("x"),
            "summary": next(score.mean for score in summarize(registry, run.id).scores if score.kind == kind),
            "comparison": compare(registry, run.id, run.id, score="x").new.mean,
            "viewer": task_rollouts(registry, run.id, "t", score="x", **options)[0]["reward"],
            "export": float(row[f"{kind}.x"]) if row[f"{kind}.x"] else None,
            "sql": in_sql[0] if in_sql else None,
        }
        # An episode's row in Braintrust holds only the rewards that are part of its total.
        if kind == "reward" and case != "only judges have it":
            found["braintrust"] = (
                next(episode_rows(registry.get_run(run.id), episode, Secrets())).get("scores", {}).get("x")
            )
        assert found == dict.fromkeys(found, expected), case


@pytest.mark.parametrize(("kind", "expected"), [(None, 0.5), ("reward", 0.5), ("metric", 9)])
def test_the_kind_tells_a_reward_from_a_metric_of_one_name(kind, expected):
    episode = Episode(**CASES["a metric of the same name"][0])
    assert (episode.named_score("x", kind), episode.named_score("y", kind)) == (expected, None)
