"""Importing Harbor's job folders."""

import shutil

import pytest

from runreg.registry import Registry, import_paths, summarize

from support.tool_samples import REAL, copy_of, editing, imported_runs, load, one, save

PNG = b"\x89PNG\r\n\x1a\n" + bytes(5000)


@pytest.fixture
def store():
    with Registry.open(save=False) as registry:
        yield registry


@pytest.fixture
def job(tmp_path):
    return copy_of("harbor/0.26.0/chores", tmp_path)


def episode_of(store, run, task):
    return next(episode for episode in store.episodes(run.id) if episode.task.id == task)


def trajectory(*steps, **fields):
    numbered = [{"step_id": number, "message": ""} | step for number, step in enumerate(steps, 1)]
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "a", "version": "1"}, "steps": numbered} | fields


@pytest.mark.parametrize("name", ["0.1.45/chores", "0.26.0/chores", "0.26.0/more"])
def test_counts_and_tokens_are_harbors_own(registry, name):
    theirs = load(REAL / "harbor" / name / "result.json")
    trials = [load(path) for path in (REAL / "harbor" / name).glob("*/result.json")]
    used = [step["agent_result"] or {} for trial in trials for step in trial.get("step_results") or [trial]]

    runs = imported_runs(registry, REAL / "harbor" / name)

    assert sum(run.episodes for run in runs) == theirs["n_total_trials"]
    for ours, key in [("input_tokens", "n_input_tokens"), ("output_tokens", "n_output_tokens"), ("cost", "cost_usd")]:
        total = theirs["stats"].get(key) or sum(each.get(key) or 0 for each in used)
        assert sum(getattr(run, ours) or 0 for run in runs) == pytest.approx(total)
    assert len(runs) == len(theirs["stats"]["evals"])
    for run in runs:
        (stats,) = [each for key, each in theirs["stats"]["evals"].items() if key.startswith(run.tags["agent"])]
        graded_all_the_same = sum("exception" in episode.info for episode in registry.episodes(run.id))
        assert (run.status, run.episodes - run.errors) == ("completed", stats["n_trials"])
        assert run.errors + graded_all_the_same == stats["n_errors"]


@pytest.mark.parametrize(
    ("name", "theirs", "ours", "reason"),
    [
        ("0.26.0/chores", 0.5, 0.5, None),
        ("0.1.45/chores", 0.375, 0.5, "counts as zero 2 episodes with an error"),
        ("0.26.0/more", 0.25, 0.5, "counts a reward that a trial lacks as zero"),
    ],
)
def test_the_mean_is_harbors_or_says_why_not(store, name, theirs, ours, reason):
    (run,) = [run for run in imported_runs(store, REAL / "harbor" / name) if run.model == "openai/small"]

    main = summarize(store, run.id).reported[0]
    assert (main.theirs, main.ours, run.mean_reward) == (theirs, ours, ours)
    assert reason in main.reason if reason else main.reason is None


@pytest.mark.parametrize("release", ["0.1.45", "0.26.0"])
def test_a_trial_keeps_its_trajectory_reward_and_exception(store, release):
    (run,) = imported_runs(store, REAL / "harbor" / release / "chores")

    greet, slow, broken = (episode_of(store, run, task) for task in ("greet", "too-slow", "no-sandbox"))
    asked, first, result = (trace := greet.traces[0]).messages[:3]
    assert "Write hi to out.txt." in asked.text
    assert (first.reasoning, first.tool_calls[0].name) == ("One command will do.", "bash_command")
    assert (result.role, result.tool_call_id) == ("tool", first.tool_calls[0].id)
    assert (greet.reward, trace.turns, trace.usage.cached_input_tokens) == (1, 3, 12)
    assert [artifact.name for artifact in greet.artifacts] == ["verifier/test-stdout.txt"]
    assert (slow.status, slow.reward, slow.traces[0].stop_condition) == ("ok", 0, "AgentTimeoutError")
    assert (broken.reward, str(broken.error)) == (None, "RuntimeError: The image could not be built.")
    assert {episode.rollout for episode in store.episodes(run.id)} == {0, 1}


def test_steps_are_traces_and_a_reward_that_harbor_disowns_is_an_error(store):
    (run,) = [run for run in imported_runs(store, REAL / "harbor/0.26.0/more") if run.model]

    steps, refused = episode_of(store, run, "two-steps"), episode_of(store, run, "refused")
    assert (steps.reward, [trace.info["rewards"]["reward"] for trace in steps.traces]) == (0.5, [1, 0])
    assert (refused.status, refused.error.type) == ("error", "BadRequestError")
    assert episode_of(store, run, "graded").metrics == {"accuracy": 0.5, "style": 1}


def test_subagents_continuations_and_images_are_followed_and_counted_once(store, job):
    trial = min(job.glob("greet__*"))
    image = {"type": "image", "source": {"media_type": "image/png", "path": "shot.png"}}
    helpers = {"subagent_trajectory_ref": [{"trajectory_path": "helper.json"}, {"trajectory_id": "inner"}]}
    said = {"source": "agent", "metrics": {"prompt_tokens": 5, "completion_tokens": 1}}
    (trial / "agent/shot.png").write_bytes(PNG)
    save(trial / "agent/helper.json", trajectory(said | {"message": "helped"}))
    rest = trajectory({"source": "agent", "message": "copied", "is_copied_context": True}, said | {"message": "end"})
    save(trial / "agent/rest.json", rest | {"continued_trajectory_ref": "trajectory.json"})
    main = trajectory(
        {"source": "user", "message": [image]},
        said | {"message": "go", "observation": {"results": [helpers | {"content": "back"}]}},
        continued_trajectory_ref="rest.json",
        subagent_trajectories=[trajectory(said | {"message": "inside"}, trajectory_id="inner")],
    )
    save(trial / "agent/trajectory.json", main)

    (episode,) = store.episodes(imported_runs(store, trial)[0].id)

    (trace,) = episode.traces
    texts = [[message.text for message in branch] for branch in trace.branches()]
    assert texts == [["helped"], ["inside"], ["", "go", "back"], ["copied", "end"]]
    assert (trace.turns, trace.usage.input_tokens) == (4, load(trial / "result.json")["agent_result"]["n_input_tokens"])
    assert [artifact.bytes for artifact in episode.artifacts if artifact.media_type == "image/png"] == [len(PNG)]


def test_no_path_is_followed_out_of_a_trial_and_a_bad_trajectory_costs_no_reward(store, job, tmp_path):
    first, second = sorted(job.glob("greet__*"))
    save(outside := tmp_path / "outside.json", trajectory({"source": "user", "message": "private"}))
    save(first / "agent/trajectory.json", trajectory(continued_trajectory_ref=str(outside)))
    (first / "verifier/test-stdout.txt").unlink()
    (first / "verifier/test-stdout.txt").symlink_to(outside)
    (second / "agent/trajectory.json").write_text("{")

    report = import_paths(store, job)

    (problem,), run = report.problems, store.get_run(report.runs[0].id)
    assert "imported without its messages" in problem.reason
    assert sum("leads outside" in note for note in report.notes) == 2
    assert (run.episodes, run.mean_reward) == (8, 0.5)
    assert not any(b"private" in episode.to_json() for episode in store.episodes(run.id))


def test_a_resumed_trial_supersedes_the_failure_that_harbor_deleted(store, job, tmp_path):
    earlier = shutil.copytree(job, tmp_path / "earlier")
    imported_runs(store, job)
    with editing(min(job.glob("no-sandbox__*")) / "result.json") as result:
        result |= {"id": "again", "exception_info": None, "verifier_result": {"rewards": {"reward": 1}}}

    (run,) = imported_runs(store, job)

    assert (run.episodes, run.errors, run.mean_reward) == (8, 1, pytest.approx(4 / 7))
    with Registry.open(save=False) as other:
        imported_runs(other, job)
        assert [(each.episodes, each.errors) for each in imported_runs(other, earlier)] == [(8, 1)]


def test_a_job_that_is_running_imports_what_it_has(store, job):
    (min(job.glob("greet__*")) / "result.json").rename(min(job.glob("greet__*")) / "config.json")
    with editing(job / "result.json") as result:
        result["finished_at"] = None

    report = import_paths(store, job)

    run = store.get_run(report.runs[0].id)
    assert (report.problems, run.status, run.episodes) == ([], "interrupted", 7)
    assert any("has no result.json yet" in note for note in report.notes)


def test_one_trial_joins_its_job_and_keys_are_not_kept(store, job):
    for path in job.glob("*/result.json"):
        with editing(path) as result:
            result["config"]["agent"]["env"] = {"ACME_API_KEY": "not-a-real-key-1234567890"}

    (part,), (whole,) = imported_runs(store, min(job.glob("greet__*"))), imported_runs(store, job / "result.json")

    assert (part.id, part.status, whole.status, whole.episodes) == (whole.id, "interrupted", "completed", 8)
    assert not any(b"not-a-real-key" in record.to_json() for record in (whole, *store.episodes(whole.id)))


def test_a_metric_that_is_no_mean_stands_alone(store, tmp_path):
    job = copy_of("harbor/0.26.0/more", tmp_path)
    with editing(one(job, "config.json")) as config:
        config["metrics"] = [{"type": "max"}]

    figures = summarize(store, imported_runs(store, job)[0].id).reported

    assert {(figure.name, figure.ours) for figure in figures} == {
        (f"{name} (max)", None) for name in ("accuracy", "reward", "style")
    }


def trial_with_usage(job, agent, steps, final=None, **settings):
    """Make a trial of Claude whose agent counts 1,000 prompt tokens, 200 of them cache reads, and gives no cost."""
    trial = min(job.glob("greet__*"))
    with editing(trial / "result.json") as result:
        result["agent_info"] |= {"name": agent, "model_info": {"name": "claude-sonnet-4-5", "provider": "anthropic"}}
        result["agent_result"] = {"n_input_tokens": 1000, "n_cache_tokens": 200, "n_output_tokens": 10}
        result["config"]["agent"] = settings
    counts = {"prompt_tokens": 1000, "cached_tokens": 200, "completion_tokens": 10}
    said = [{"source": "agent", "metrics": counts | {"extra": extra}} for extra in steps]
    save(trial / "agent/trajectory.json", trajectory(*said, final_metrics={"extra": final}))
    return trial


@pytest.mark.parametrize(
    ("agent", "extra", "fresh", "write_price"),
    [
        ("claude-code", {"cache_creation_input_tokens": 700, "service_tier": "standard"}, 100, 3.75),
        ("claude-code", {"cache_creation": {"ephemeral_1h_input_tokens": 700}}, 100, 6),
        ("codex", {"cache_write_input_tokens": 700}, 100, 3.75),
        ("kimi-cli", {"input_cache_creation": 700}, 100, 3.75),
        ("pi", {"cache_write_tokens": 700}, 100, 3.75),
        ("openclaw", {"cache_write_tokens": 700}, 800, 3.75),
    ],
)
def test_cache_writes_are_counted_and_priced(store, job, agent, extra, fresh, write_price):
    (run,) = imported_runs(store, trial_with_usage(job, agent, [extra]))

    (trace,) = store.episodes(run.id)[0].traces
    for used in (trace.usage, trace.calls[0].usage):
        assert (used.input_tokens, used.cache_write_tokens) == (fresh + 900, 700)
        assert used.cost == pytest.approx((fresh * 3 + 200 * 0.3 + 700 * write_price + 10 * 15) / 1e6)


@pytest.mark.parametrize("final", [{"total_cache_creation_input_tokens": 7}, {"usage_totals": {"cacheWriteTokens": 7}}])
def test_cache_writes_that_only_the_totals_have_are_kept(store, job, final):
    (run,) = imported_runs(store, trial_with_usage(job, "an-agent", [], final))

    assert store.episodes(run.id)[0].traces[0].usage.cache_write_tokens == 7


def test_a_call_names_its_endpoint_without_credentials(store, job):
    (run,) = imported_runs(store, trial_with_usage(job, "a", [{}], env={"ANTHROPIC_BASE_URL": "http://u:p@gpu:80/v1"}))

    assert store.episodes(run.id)[0].traces[0].calls[0].source["base_url"] == "http://gpu:80/v1"
