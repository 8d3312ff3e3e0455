"""Inspect AI's headline metrics, shards, `react()`, invalidated samples and prices, mostly in logs that it wrote."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from runreg.registry import Registry, import_paths, summarize
from runreg.registry.formats.inspect import source as inspect_source
from runreg.registry.formats.inspect.logs import Log

from support.inspect_samples import MODEL, header, model_event, said, sample, usage, write_log
from support.tool_samples import imported_runs, one

LOGS = Path(__file__).with_name("inspect_features")


@pytest.fixture
def store():
    with Registry.open(save=False) as registry:
        yield registry


def contents(directory):
    """The header and the samples of a folder's one log, to be written again with changes."""
    with closing(Log(one(directory, "*.eval"))) as log:
        log.index()
        return log.header, [log.read(member) for member in log.samples()]


def totals(store):
    return sorted((row["episodes"], row["mean_reward"]) for row in store.list_runs())


def test_the_reward_is_the_score_behind_the_headline_metric(store):
    (run,) = imported_runs(store, LOGS / "headline")

    main = summarize(store, run.id).reported[0]
    assert (main.name, main.theirs, main.ours, run.mean_reward) == ("style/polite/accuracy", 0, 0, 0)
    assert store.episodes(run.id)[0].traces[0].metrics == {"includes": 1, "style/short": 1}


@pytest.mark.parametrize("is_finished", [True, False], ids=["finished", "unfinished"])
@pytest.mark.parametrize(
    ("declared", "reward"),
    [
        (None, "includes"),
        ({"scorer": "style"}, "style/short"),
        ({"score": "polite"}, "style/polite"),
        ({"metric": "mean"}, "style/short"),
        ({"scorer": "style", "metric": "accuracy"}, "style/polite"),
        ({"scorer": "style", "metric": "gone"}, "includes"),
    ],
)
def test_a_declared_headline_is_resolved_as_inspect_resolves_it(store, tmp_path, declared, reward, is_finished):
    fields, samples = contents(LOGS / "headline")
    fields["eval"]["headline_metric"] = declared
    fields["results"] = fields["results"] | {"headline": None} if is_finished else None

    (run,) = imported_runs(store, write_log(tmp_path / "a.eval", samples, **fields))

    assert [list(episode.traces[0].rewards) for episode in store.episodes(run.id)] == [[reward]] * 4


def test_a_run_that_was_imported_with_another_reward_is_reported_once_with_the_remedy(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(inspect_source, "reward_name", lambda *_: "style/short")
        (run,) = imported_runs(store, LOGS / "headline")

    (problem,) = import_paths(store, LOGS / "headline").problems

    assert f"`runs delete {run.id}` and import again" in problem.reason
    assert totals(store) == [(4, 0.25)]


@pytest.mark.parametrize("paths", [["."], ["sums.shards", "sums.eval"], ["sums.shards/1"]])
def test_shards_count_once_through_their_merged_log(store, paths):
    report = import_paths(store, *(LOGS / "sharded" / path for path in paths))

    assert (totals(store), report.problems) == ([(4, 0.25)], [])
    assert not any("Merge and import again" in note for note in report.notes)


def test_a_shard_that_is_newer_than_the_merge_is_named(store, tmp_path):
    logs = shutil.copytree(LOGS / "sharded", tmp_path / "logs")
    write_log(logs / "sums.shards/1/2099-01-01T00-00-00_sums_retry.eval", [sample()])

    notes = import_paths(store, logs).notes

    assert ["2099" in note for note in notes if "Merge and import again" in note] == [True]


def test_shards_and_their_merged_log_are_never_both_imported(store, tmp_path):
    shards = shutil.copytree(LOGS / "sharded/sums.shards", tmp_path / "sums.shards")
    runs = imported_runs(store, shards)

    (problem,) = import_paths(store, LOGS / "sharded").problems

    assert totals(store) == [(1, 1), (3, 0)]
    assert all(f"`runs delete {run.id}`" in problem.reason for run in runs)
    with Registry.open(save=False) as other:
        imported_runs(other, LOGS / "sharded")
        assert (len(import_paths(other, shards).problems), totals(other)) == (2, [(4, 0.25)])


def test_two_merged_logs_of_one_name_are_two_runs(store, tmp_path):
    fields, samples = contents(LOGS / "sharded")
    fields["eval"]["created"] = "2027-02-01T00:00:00+00:00"
    write_log(tmp_path / "sums.eval", [each | {"uuid": f"other{each['id']}"} for each in samples], **fields)

    import_paths(store, LOGS / "sharded", tmp_path)

    assert totals(store) == [(4, 0.25)] * 2


def test_every_call_of_react_is_the_policys(store):
    (run,) = imported_runs(store, LOGS / "react")

    episodes = {episode.task.id: episode for episode in store.episodes(run.id)}
    for task, turns in [("add", 2), ("stumble", 4)]:
        (trace,) = episodes[task].traces
        replies = [position for position, message in enumerate(trace.messages) if message.role == "assistant"]
        assert [call.message for call in trace.calls] == replies
        assert (trace.turns, trace.usage.input_tokens, trace.reward) == (turns, turns * 1000, 1)
        assert (trace.messages[-1].text, trace.messages[-1].sampled) == ("Here goes.\n\n4", True)


def test_a_subagent_with_the_policys_prompt_does_not_take_an_edited_reply(store, tmp_path):
    own = sample()
    asked = own["messages"][:1]
    own["events"] = [model_event(asked, "Ye"), model_event([*asked, said("user", "Check it.")], "Y")]
    own["events"].append(model_event(asked, "No."))

    (run,) = imported_runs(store, write_log(tmp_path / "a.eval", [own]))

    policy, subagent = store.episodes(run.id)[0].traces
    assert [call.message for call in policy.calls] == [1]
    assert [subagent.messages[call.message].text for call in subagent.calls] == ["Y", "No."]


@pytest.mark.parametrize("names", [["2-invalidated"], ["1-valid", "2-invalidated"], ["2-invalidated", "1-valid"]])
def test_invalidated_samples_stay_out_of_the_mean_until_they_are_retried(store, names):
    report = import_paths(store, *(LOGS / f"invalidated/{name}.eval" for name in names))

    (run_id,) = {run.id for run in report.runs}
    errors = [str(episode.error) for episode in store.episodes(run_id) if episode.error]
    assert (totals(store), errors, report.problems) == ([(4, 0.5)], ["invalidated: The sandbox was broken."] * 2, [])
    assert any("2 of its samples as invalidated" in note for note in report.notes)
    assert "includes the invalidated samples (2)" in summarize(store, run_id).reported[0].reason

    (run,) = imported_runs(store, LOGS / "invalidated/3-retried.eval")
    assert (totals(store), run.errors) == ([(4, 0.25)], 0)


def test_every_flex_call_has_its_tier_and_a_cache_hit_is_free(store):
    (run,) = imported_runs(store, LOGS / "flex")

    calls = [call for trace in store.episodes(run.id)[0].traces for call in trace.calls]
    (hit,) = [call for call in calls if call.source.get("cached")]
    assert (hit.usage.cost, hit.usage.input_tokens, run.input_tokens) == (0, 0, 7000)
    assert [call.usage.service_tier for call in calls if call is not hit] == ["flex"] * 7
    assert {call.source["served_model"] for call in calls} == {"gpt-5-2025-08-07"}
    assert {call.source["base_url"] for call in calls} == {run.config["base_url"]}


def test_flex_calls_and_cache_hits_cost_what_was_paid(store, tmp_path):
    fields, samples = contents(LOGS / "flex")
    del fields["eval"]["model_base_url"]

    (run,) = imported_runs(store, write_log(tmp_path / "a.eval", samples, **fields))

    assert (run.cost, run.traces_without_cost) == (pytest.approx(7 * (1000 * 0.625 + 100 * 5) / 1e6), 0)


@pytest.mark.parametrize(
    ("event", "tier"),
    [
        ({}, "priority"),
        ({"call": {"response": {"service_tier": "default"}}}, None),
        ({"call": {"response": {"usage": {"input_tokens": 1, "speed": "fast"}}}}, "fast"),
        ({"config": {"batch": True}}, "batch"),
        ({"role": "grader"}, None),
        ({"role": "grader", "config": {"extra_body": {"service_tier": "flex"}}}, "flex"),
    ],
)
def test_the_tier_is_the_one_that_served_a_call_else_the_one_asked_for(store, tmp_path, event, tier):
    spec = header()["eval"] | {"model": "openai/m", "model_args": {"service_tier": "priority"}}
    spec["model_roles"] = {"grader": {"model": "openai/m", "args": {}}}
    own = sample(events=[model_event([], "Yes.", "openai/m", **event)], model_usage={})

    (run,) = imported_runs(store, write_log(tmp_path / "a.eval", [own], eval=spec))

    assert [call.usage.service_tier for trace in store.episodes(run.id)[0].traces for call in trace.calls] == [tier]


def test_a_call_has_its_endpoint_without_credentials_and_its_cache_lifetime(store, tmp_path):
    spec = header()["eval"] | {"model_args": {"cache_ttl": "1h"}, "model_base_url": "https://me:pw@lab.test/v1?key=k"}
    own = sample(model_usage={MODEL: (used := usage(input_tokens_cache_write=5, total_cost=0.5))})
    own["events"][0]["output"]["usage"] = used

    (run,) = imported_runs(store, write_log(tmp_path / "a.eval", [own], eval=spec))

    (call,) = store.episodes(run.id)[0].traces[0].calls
    assert (call.source, call.usage.cache_write_1h_tokens, run.cost) == ({"base_url": "https://lab.test/v1"}, 5, 0.5)
