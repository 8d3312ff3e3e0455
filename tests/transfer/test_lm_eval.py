"""Importing what lm-evaluation-harness wrote."""

import json
from contextlib import contextmanager

import pytest

from runreg.registry import InputError, Registry, import_paths, summarize

from support.tool_samples import REAL, copy_of, editing, imported_runs, load, one, save

RELEASES = ["0.4.3", "0.4.13"]


@pytest.fixture
def store():
    with Registry.open(save=False) as registry:
        yield registry


@pytest.fixture
def source(tmp_path):
    return copy_of("lm_eval/0.4.13/acme__small", tmp_path)


def by_name(store, path):
    return {run.experiment: run for run in imported_runs(store, path)}


def figures(store, run):
    return {figure.name: figure for figure in summarize(store, run.id).reported}


@contextmanager
def editing_samples(source, task):
    path = one(source, f"samples_{task}_*")
    yield (rows := [json.loads(line) for line in path.read_text().splitlines()])
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize("release", [*RELEASES, "0.4.13-chat"])
def test_every_count_and_mean_is_the_tools_own(registry, release):
    theirs = load(one(REAL / "lm_eval" / release, "**/*.json"))

    runs = imported_runs(registry, REAL / "lm_eval" / release)

    episodes = [episode for run in runs for episode in registry.episodes(run.id)]
    assert len(episodes) == sum(counts["effective"] for counts in theirs["n-samples"].values())
    for task, counts in theirs["n-samples"].items():
        traces = [episode.traces[0] for episode in episodes if episode.task.data["subset"] == task]
        means = {key for key in theirs["results"][task] if key.startswith(("acc,", "acc_norm,", "exact_match,"))}
        assert len(traces) == counts["effective"]
        assert {*traces[0].rewards, *traces[0].metrics} == {key.removesuffix(",none") for key in means}
        for key in means:
            values = [(trace.rewards | trace.metrics)[key.removesuffix(",none")] for trace in traces]
            assert sum(values) / len(values) == pytest.approx(theirs["results"][task][key])
    for run in runs:
        main = summarize(registry, run.id).reported[0]
        assert (run.status, run.model, run.input_tokens) == ("completed", theirs["model_name"], None)
        assert run.mean_reward == (None if main.ours is None else pytest.approx(main.theirs))
        assert "not-a-real-key" not in run.to_json().decode()


@pytest.mark.parametrize("release", RELEASES)
def test_a_document_is_one_episode_with_a_score_for_each_filter(store, release):
    episode = store.episodes(by_name(store, REAL / "lm_eval" / release)["sums"].id)[1]

    (trace,) = episode.traces
    assert (episode.task.id, episode.task.prompt, episode.task.answer) == ("sums/1", "What is 2 + 4?", "6")
    assert [message.content for message in trace.messages] == ["What is 2 + 4?", "It is 6."]
    assert (trace.rewards, trace.metrics) == ({"exact_match,strict-match": 0}, {"exact_match,flexible-extract": 1})
    assert trace.info["filtered"] == {"strict-match": "[invalid]", "flexible-extract": "6"}


@pytest.mark.parametrize("release", RELEASES)
def test_a_figure_that_is_no_mean_is_kept_and_never_averaged(store, release):
    theirs = load(one(REAL / "lm_eval" / release, "**/*.json"))["results"]
    runs = by_name(store, REAL / "lm_eval" / release)

    for task, metric in [("last_word", "perplexity"), ("prose", "word_perplexity"), ("translate", "bleu")]:
        figure = figures(store, runs[task])[metric]
        assert (figure.theirs, figure.ours) == (theirs[task][f"{metric},none"], None)
    assert figures(store, runs["quiz"])["quiz_colours/f1"].ours is None
    assert (runs["prose"].mean_reward, runs["translate"].mean_reward) == (None, None)


def test_a_group_is_one_run_with_its_tasks_as_subsets(store, source):
    quiz = by_name(store, source)["quiz"]

    episode = next(each for each in store.episodes(quiz.id) if each.task.id == "quiz_animals/0")
    assert episode.task.data.items() >= {"subset": "quiz_animals", "group": "quiz", "label": 0}.items()
    assert [message.content for message in episode.traces[0].messages] == ["A crow can", " swim far"]
    assert episode.traces[0].info["loglikelihoods"][0] == {"text": " fly", "loglikelihood": -3.25, "is_greedy": False}
    assert figures(store, quiz)["acc"].reason is None
    assert "weighs each subset the same" in figures(store, quiz)["acc_norm"].reason


def test_a_group_whose_tasks_share_no_mean_is_taken_apart(store, source):
    with editing(one(source, "*.json")) as results:
        results["group_subtasks"] |= {"board": ["quiz", "sums"], "words": ["last_word"], "all": ["words"]}
        results["results"]["board"] = {" ": " ", "alias": "board"}

    runs = by_name(store, source)

    assert sorted(runs) == ["all", "prose", "quiz", "sums", "translate"]
    assert store.episodes(runs["all"].id)[0].task.data["group"] == "words"


@pytest.mark.parametrize(("theirs", "ours"), [(2 / 3, pytest.approx(2 / 3)), (200 / 3, None)])
def test_a_tasks_own_aggregation_is_a_mean_only_if_its_figure_is(store, source, theirs, ours):
    with editing(one(source, "*.json")) as results:
        results["configs"]["last_word"]["metric_list"][1]["aggregation"] = "def total(items):\n    ..."
        results["results"]["last_word"]["acc,none"] = theirs

    assert by_name(store, source)["last_word"].mean_reward == ours


def test_a_chat_keeps_its_turns_and_only_the_reply_is_the_models(store):
    (run,) = imported_runs(store, REAL / "lm_eval/0.4.13-chat")

    trace = store.episodes(run.id)[0].traces[0]
    assert [message.role for message in trace.messages] == ["system", "user", "assistant", "user", "assistant"]
    assert (trace.turns, run.env.args["num_fewshot"]) == (1, 1)


def test_repeats_are_branches_and_choices_may_differ_in_their_context(store, source):
    with editing_samples(source, "translate") as rows:
        rows[0]["resps"] = [["one", "two"]]
    with editing_samples(source, "quiz_animals") as rows:
        for request, subject in zip(rows[0]["arguments"].values(), ("crow", "eel"), strict=True):
            request |= {"arg_0": f"The {subject}", "arg_1": " swims."}

    runs = by_name(store, source)

    branches = store.episodes(runs["translate"].id)[0].traces[0].branches()
    assert [[message.content for message in each[1:]] for each in branches] == [["one"], ["two"]]
    episode = next(each for each in store.episodes(runs["quiz"].id) if each.task.id == "quiz_animals/0")
    assert [message.content for message in episode.traces[0].messages] == ["The ", "eel swims."]


def test_results_without_samples_say_what_is_needed(store, source):
    one(source, "samples_quiz_animals_*").unlink()
    report = import_paths(store, source)
    assert "for quiz_animals," in report.problems[0].reason
    assert {row["experiment"] for row in store.list_runs() if row["status"] == "interrupted"} == {"quiz"}

    for path in source.glob("*.jsonl"):
        path.unlink()
    (problem,) = import_paths(store, source).problems
    assert "`--log_samples`" in problem.reason


def test_a_samples_file_stands_for_its_run_and_needs_its_results(store, source):
    assert list(by_name(store, one(source, "samples_sums_*"))) == ["sums"]

    one(source, "*.json").unlink()
    (problem,) = import_paths(store, one(source, "samples_sums_*")).problems
    assert "needs the `results_*.json`" in problem.reason


def test_two_evals_in_one_folder_keep_their_own_samples(store, source):
    for path in one(REAL / "lm_eval/0.4.3", "*").iterdir():
        (source / path.name).write_bytes(path.read_bytes())

    assert sorted(run.episodes for run in imported_runs(store, source)) == [2, 2, 2, 2, 3, 3, 4, 4, 7, 7]


def test_a_lost_line_does_not_pass_one_filters_score_for_anothers(store, tmp_path):
    source = copy_of("lm_eval/0.4.3/acme__small", tmp_path)
    with editing_samples(source, "sums") as rows:
        del rows[1]

    report = import_paths(store, one(source, "samples_sums_*"))

    assert "The document 1 does not have one line for each" in report.problems[0].reason
    assert [episode.reward for episode in store.episodes(report.runs[0].id)] == [1, 0, 1]


def test_another_tools_results_are_not_taken_for_these(store, tmp_path):
    save(tmp_path / "other/results_2025-01-01T10-00-00.5.json", {"config_general": {}, "results": {"a": {"em": 1}}})

    with pytest.raises(InputError, match="holds no results in a known format"):
        import_paths(store, tmp_path / "other")


@pytest.mark.parametrize("release", RELEASES)
def test_a_reward_that_changed_after_the_import_is_reported(store, tmp_path, release):
    imported_runs(store, source := copy_of(f"lm_eval/{release}/acme__small", tmp_path))
    with editing_samples(source, "sums") as rows:
        rows[0]["exact_match"] = 0.0

    (problem,) = import_paths(store, source).problems

    assert (problem.line, "another reward" in problem.reason) == (1, True)


def write_tasks(directory, tasks, group=None, sizes=None):
    """Write tasks, each given as its figures and its documents' scores. A task's own function aggregates them."""
    first = json.loads(one(REAL / "lm_eval/0.4.13-chat", "*.jsonl").read_text().splitlines()[0])
    del first["exact_match"]
    results = {"results": {}, "configs": {}, "n-samples": {}, "config": {"model": "hf"}, "date": 1772359200.0}
    directory.mkdir()
    for name, (theirs, documents) in tasks.items():
        aggregation = "mean" if "acc" in theirs else "def aggregate_metrics(metrics): ..."
        results["results"][name] = {f"{metric},none": value for metric, value in theirs.items()}
        results["configs"][name] = {"metric_list": [{"metric": each, "aggregation": aggregation} for each in theirs]}
        results["n-samples"][name] = {"effective": (sizes or {}).get(name, len(documents))}
        rows = (first | {"doc_id": number, "filter": "none"} | scores for number, scores in enumerate(documents))
        samples = directory / f"samples_{name}_2026-03-01T10-00-00.jsonl"
        samples.write_text("".join(json.dumps(row) + "\n" for row in rows))
    if group:
        results["results"]["all"] = {f"{metric},none": value for metric, value in group.items()}
        results["group_subtasks"] = {"all": list(tasks)}
    save(directory / "results_2026-03-01T10-00-00.json", results)
    return directory


LONG = [{"4096": -1.0, "8192": 1.0}, {"4096": -1.0, "8192": 0.5}]


@pytest.mark.parametrize("is_group", [False, True], ids=["task", "group"])
@pytest.mark.parametrize(
    ("theirs", "documents", "rewards"),
    [
        ({"4096": -1, "8192": 0.75}, LONG, [{"8192": 1}, {"8192": 0.5}]),
        ({"4096": 0.0, "8192": 0.75}, [{"4096": 0.0}, *LONG], [{"4096": 0}, {"8192": 1}, {"8192": 0.5}]),
    ],
    ids=["one length", "two lengths"],
)
def test_rulers_reward_is_the_score_at_a_documents_own_length(store, tmp_path, theirs, documents, rewards, is_group):
    path = write_tasks(tmp_path / "a", {"niah": (theirs, documents)}, {"4096": theirs["4096"]} if is_group else None)
    imported_runs(store, path)

    (run,) = imported_runs(store, path)

    assert [(each.traces[0].rewards, each.traces[0].metrics) for each in store.episodes(run.id)] == [
        (reward, {}) for reward in rewards
    ]
    assert all(figure.ours == figure.theirs != -1 for figure in figures(store, run).values())


def test_ruler_keeps_its_rewards_when_samples_are_missing(store, tmp_path):
    path = write_tasks(tmp_path / "a", {"niah": ({"4096": -1, "8192": 0.5}, LONG)}, sizes={"niah": 3})

    assert store.get_run(import_paths(store, path).runs[0].id).mean_reward == 0.75


@pytest.mark.parametrize(("sizes", "is_weighed"), [({"a": 4, "b": 4}, False), ({"a": 2, "b": 4}, True)])
def test_a_gap_is_put_down_to_missing_samples(store, tmp_path, sizes, is_weighed):
    tasks = {"a": ({"acc": 0.5}, [{"acc": 1}, {"acc": 0}]), "b": ({"acc": 0.25}, [{"acc": 1}, {"acc": 0}])}

    (run,) = import_paths(store, write_tasks(tmp_path / "a", tasks, {"acc": 0.375}, sizes)).runs

    figure, counted = figures(store, run)["acc"], sum(sizes.values())
    assert (figure.theirs, figure.ours, "weighs" in figure.reason) == (0.375, 0.5, is_weighed)
    assert figure.reason.startswith(f"The tool counted {counted} episodes, and the samples of {counted - 4} of them")
