"""Importing promptfoo's JSON output."""

import shutil

import pytest

from runreg.registry import Registry, import_paths, summarize

from support.tool_samples import REAL, editing, imported_runs, load

FILES = sorted((REAL / "promptfoo").iterdir())
each_release = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)


@pytest.fixture
def store():
    with Registry.open(save=False) as registry:
        yield registry


@pytest.fixture
def output(tmp_path):
    return shutil.copy(REAL / "promptfoo/0.126.0.json", tmp_path / "output.json")


def row_of(fields, test):
    return next(row for row in fields["results"]["results"] if (row["promptIdx"], row["testIdx"]) == (0, test))


def by_question(store, run):
    return {episode.task.data["question"]: episode for episode in store.episodes(run.id)}


@each_release
def test_each_provider_and_prompt_is_a_run_with_promptfoos_counts_tokens_and_score(registry, path):
    summary = load(path)["results"]
    columns = summary.get("prompts") or summary["table"]["head"]["prompts"]

    runs = {(run.source["provider"], run.tags["prompt"]): run for run in imported_runs(registry, path)}

    assert len(runs) == len(columns) == 4
    for column in columns:
        theirs, run = column["metrics"], runs[column["provider"].replace("big", "openai:chat:large"), column["label"]]
        passes = [trace.metrics.get("pass") for episode in registry.episodes(run.id) for trace in episode.traces]
        assert (run.experiment, run.status, run.provider, run.errors) == ("sums", "completed", "openai", 1)
        assert passes.count(1) == theirs["testPassCount"]
        assert passes.count(0) + run.errors == theirs["testFailCount"] + theirs.get("testErrorCount", 0)
        assert (run.input_tokens, run.output_tokens) == (
            theirs["tokenUsage"]["prompt"],
            theirs["tokenUsage"]["completion"],
        )
        assert run.cost == (pytest.approx(theirs["cost"]) if theirs["cost"] else None)
        assert run.mean_reward_all == pytest.approx(theirs["score"] / 4)
        assert "counts as zero 1 episode with an error" in summarize(registry, run.id).reported[0].reason
        assert not any(b"not-a-real-key" in each.to_json() for each in (run, *registry.episodes(run.id)))


@each_release
def test_assertions_are_scores_and_only_a_providers_error_is_an_error(store, path):
    run = next(run for run in imported_runs(store, path) if (run.model, run.tags["prompt"]) == ("small", "chat"))

    episodes = by_question(store, run)
    right, wrong, refused = (episodes[question] for question in ("What is 1 + 4?", "What is 3 + 4?", "OVERLOAD"))
    assert (right.reward, right.traces[0].metrics) == (0.9375, {"pass": 1, "correct": 1, "llm-rubric": 0.75})
    assert [message.text for message in right.traces[0].messages] == ["Be brief.", "What is 1 + 4?", "So #### 5"]
    assert right.traces[0].info["assertions"][1]["reason"] == "Clear enough."
    assert (wrong.status, wrong.reward, wrong.traces[0].metrics["pass"]) == ("ok", 0.25, 0)
    assert (refused.status, refused.reward, refused.error.stage) == ("error", None, "model")
    assert "The prompt was refused." in refused.error.message
    assert episodes["How is the weather?"].traces[0].messages[-1].tool_calls[0].name == "forecast"
    assert run.config["sampling"] == {"temperature": 0.5}


def test_a_test_is_one_task_under_every_prompt_and_its_repeats_are_rollouts(store, output):
    with editing(output) as fields:
        fields["results"]["results"].append(row_of(fields, 0) | {"id": "repeat", "testIdx": 4})

    runs = [*imported_runs(store, output), *imported_runs(store, REAL / "promptfoo/0.100.0.json")]

    assert len({(episode.task.id, episode.task.hash) for run in runs for episode in store.episodes(run.id)}) == 4
    assert [episode.rollout for episode in store.episodes(runs[0].id)] == [0, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ({"cached": 19, "total": 19}, (None, None, None)),
        ({"prompt": 40, "completion": 2, "total": 50, "completionDetails": {"reasoning": 8}}, (40, 10, None)),
        ({"prompt": 40, "completion": 9, "total": 49, "completionDetails": {"cacheReadInputTokens": 8}}, (40, 9, 8)),
    ],
)
def test_tokens_mean_what_they_mean_here(store, output, tokens, expected):
    with editing(output) as fields:
        row_of(fields, 0)["response"]["tokenUsage"] = tokens

    usage = store.episodes(imported_runs(store, output)[0].id)[0].traces[0].usage

    assert (usage.input_tokens, usage.output_tokens, usage.cached_input_tokens) == expected


def test_a_retry_supersedes_the_error_that_promptfoo_deleted(store, output):
    imported_runs(store, output)
    with editing(output) as fields:
        failed, passed = row_of(fields, 2), row_of(fields, 0)
        failed |= {name: passed[name] for name in ("response", "gradingResult", "score", "success", "failureReason")}
        failed |= {"id": "retried", "error": None}

    run = imported_runs(store, output)[0]

    assert (run.episodes, run.errors, len(store.episodes(run.id, history=True))) == (4, 0, 5)


def test_a_file_that_is_cut_short_is_named_and_one_from_windows_is_the_same(store, output):
    text = output.read_text()
    output.write_text(text[: len(text) // 2])
    report = import_paths(store, output)
    assert (report.runs, "not whole JSON" in report.problems[0].reason) == ([], True)

    output.write_text(text, encoding="utf-16")
    assert imported_runs(store, output) == imported_runs(store, REAL / "promptfoo/0.126.0.json")


def test_a_grader_that_failed_is_named(store, output):
    with editing(output) as fields:
        row_of(fields, 0)["gradingResult"]["componentResults"][1]["metadata"] = {"graderError": True}

    (note,) = import_paths(store, output).notes

    assert "a grader failed on 1 of the tests" in note


def test_a_reply_from_promptfoos_cache_is_free_and_a_call_names_its_endpoint(store, output):
    with editing(output) as fields:
        row_of(fields, 0)["response"] |= {"cached": True, "cost": 0.25}

    (call,) = store.episodes(imported_runs(store, output)[0].id)[0].traces[0].calls

    assert (call.usage.cost, call.source) == (0, {"base_url": "http://127.0.0.1:18471/v1"})
