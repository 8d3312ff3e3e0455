"""Scorers in whole runs: the choice of one, what is recorded, the warnings, and published figures."""

import json
import shlex
import tomllib
from pathlib import Path

import pytest

from runreg.registry import InputError, RunFilter, compare, export_runs, leaderboard, report, summarize
from runreg.runner import Taskset, evaluate, rescore, resume, reward

from support import shared_fixtures
from support.model_server import Raw, last_text

WORKED = [{"question": f"So the answer is {n}.", "answer": f"1 + 1\n#### {n}"} for n in (1, 2, 3)]
OPTIONS = [{"question": f"Answer: B\nWhich is {n}?", "choices": ["x", "y"], "answer": "B"} for n in (1, 2)]
PLAIN = [{"question": word, "answer": word} for word in ("Paris", "Rome")]


def saved(rows, name="quiz.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


@pytest.fixture
def runs(sqlite_place, server):
    def run(command, *arguments, **options):
        model = ("-m", "m", "-b", server.url, "--layout", "packed") if command == "eval" else ()
        return sqlite_place.runs(command, *arguments, *model, **options)

    return run


@pytest.mark.parametrize(
    ("model", "right"),
    [
        ("175b_verification", 0.58),
        pytest.param("175b_finetuning", 0.34, marks=pytest.mark.slow),
        pytest.param("6b_verification", 0.34, marks=pytest.mark.slow),
        pytest.param("6b_finetuning", 0.21, marks=pytest.mark.slow),
    ],
)
def test_gsm8k_gives_its_published_figure_with_no_flags(runs, server, model, right):
    folder = shared_fixtures("benchmarks") / "gsm8k"
    rows = map(json.loads, (folder / "solutions.jsonl").read_text().splitlines())
    replies = {row["question"]: row[model]["solution"] for row in rows}
    server.answer = lambda request: replies[last_text(request)]
    done = runs("eval", folder / "test.jsonl", "--json")
    assert done.json[0]["mean_reward"] == pytest.approx(right)
    assert "Scoring with `numeric`, since the answers are numbers" in done.err
    assert "looks wrong" not in done.err


@pytest.mark.parametrize(
    "task",
    [
        "snarks",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("boolean_expressions", "multistep_arithmetic_two")),
    ],
)
def test_bbh_gives_its_published_figure_with_no_flags(runs, server, task):
    folder = shared_fixtures("benchmarks") / "bbh"
    published, tasks = (json.loads((folder / part / f"{task}.json").read_text()) for part in ("replies", "tasks"))
    replies = dict(zip((row["input"] for row in tasks["examples"]), published["replies"], strict=True))
    server.answer = lambda request: replies[last_text(request)]
    done = runs("eval", folder / "tasks" / f"{task}.json", "--json")
    assert done.json[0]["mean_reward"] == pytest.approx(published["accuracy"] / 100)
    assert "looks wrong" not in done.err


@pytest.mark.parametrize(
    ("rows", "scorer", "reason"),
    [
        (WORKED, "numeric", "are numbers"),
        (OPTIONS, "choice", "are options"),
        ([row | {"answer": "y"} for row in OPTIONS], "choice", "are options"),
        (PLAIN, "final", "not all"),
        ([{"question": "7", "answer": "7"}, *WORKED], "numeric", "are numbers"),
        (PLAIN + WORKED + OPTIONS, "final", "not all"),
    ],
)
def test_the_scorer_is_chosen_from_all_the_tasks_and_recorded(run_eval, caplog, rows, scorer, reason):
    caplog.set_level("INFO", "runreg")
    run, _ = run_eval(saved(rows))
    assert (run.config["scorer"], run.env.args, run.mean_reward) == (scorer, {"scorer": scorer}, 1)
    assert reason in caplog.text


@pytest.mark.slow
def test_each_subset_gets_its_own_scorer_and_keeps_it(runs, sqlite_place):
    parts = {"sums": WORKED, "multi-choice": OPTIONS, "words": PLAIN}
    saved([row | {"subset": name} for name, rows in parts.items() for row in rows])
    first = runs("eval", "quiz.jsonl", "--json")
    config = sqlite_place.root / first.json[0]["dir"] / "config.toml"
    chosen = {"sums": "numeric", "multi-choice": "choice", "words": "final"}
    assert tomllib.loads(config.read_text())["subset_scorers"] == chosen
    assert "Scoring sums with `numeric`" in first.err
    for again in (("resume", "latest"), ("rescore", "latest"), ("eval", "@", config)):
        done = runs(*again, "--json")
        assert (done.json[0]["mean_reward"], "Scoring" in done.err) == (1, False)
    assert runs("rescore", "latest", "--scorer", "exact", "--json").json[0]["mean_reward"] == 2 / 7
    assert "no subset" in runs("eval", "quiz.jsonl", "--subset-scorers.sum", "exact", code=2).err


def test_extracted_answers_are_kept_and_missing_ones_counted(place, registry, server):
    saved([{"question": reply, "answer": "4"} for reply in ("Answer: 4", "Answer: 5", "Answer: 4 or 5")])
    done = place.runs("eval", "quiz.jsonl", "--scorer", "final", "-m", "m", "-b", server.url)
    assert "No answer was found in 1 of 3 replies" in done.err
    assert {item.traces[0].info["extracted_answer"] for item in registry.episodes("latest")} == {"4", "5", None}
    assert summarize(registry, "latest").no_answer == 1
    assert "1 of 3 episodes" in place.runs("show").out.partition("no answer found")[2].splitlines()[0]
    exact = rescore("latest", registry=registry, scorer="exact")
    assert summarize(registry, exact.id).no_answer is None
    assert not any("extracted_answer" in item.traces[0].info for item in registry.episodes(exact.id))


@pytest.mark.parametrize(
    ("reply", "answer", "flags", "warning", "settled"),
    [
        ("So the answer is (B).", "(B)", ("--scorer", "exact"), "4 of the 4 failed replies end on the right answer", 1),
        ("She has 2 bags and 18 eggs", "18", ("--scorer", "exact"), "end on the right answer", 1),
        ("The answer is 18.", "18", ("--extract", "^(x)"), "end on the right answer", 1),
        pytest.param("\\boxed{1+x^2}", "x^2+1", ("--scorer", "final"), "formula as text", 1, marks=pytest.mark.slow),
        ("Not (B). So the answer is (A).", "(B)", ("--scorer", "includes"), "name several options", 0),
        ("True is wrong. So the answer is False.", "True", ("--scorer", "includes"), "name several options", 0),
    ],
)
def test_a_scorer_that_looks_wrong_gets_a_command_that_settles_it(
    runs, sqlite_place, new_place, server, reply, answer, flags, warning, settled
):
    server.answer = lambda request: reply
    saved([{"question": f"q{n}", "answer": answer} for n in range(4)])
    done = runs("eval", "quiz.jsonl", *flags, "--root", "my runs")
    assert warning in done.err
    command = shlex.split(done.err.partition("To settle it: ")[2].splitlines()[0])
    again = new_place().runs(*command[1:], "--json")
    assert (command[0], again.json[0]["mean_reward"], "looks wrong" in again.err) == ("runs", settled, False)


def test_a_run_in_which_nothing_is_exact_points_to_a_judge(runs, server):
    server.answer = lambda request: "You would be fine, since seeds just pass through."
    done = runs("eval", saved([{"question": f"q{n}", "Best Answer": "Nothing happens"} for n in range(10)]))
    assert "None of the 10 replies ends on its answer" in done.err
    assert "--scorer judge --judge-model MODEL" in done.err


def test_python_gets_the_warning_too(sqlite_place, new_place, server, caplog):
    evaluate(saved(WORKED), root=sqlite_place.root, model="m", base_url=server.url, scorer="exact")
    command = shlex.split(caplog.text.partition("To settle it: ")[2])
    assert new_place().runs(*command[1:], "--json").json[0]["mean_reward"] == 1


def test_metrics_and_a_pattern_apply_in_an_eval_and_in_a_rescore(memory, run_eval):
    def scores(run):
        return {score.name: score.mean for score in summarize(memory, run.id).scores}

    run, _ = run_eval(saved([{"question": "5 [4] 6", "answer": "4"}]), scorer="exact", metric=["includes", "numeric"])
    assert scores(run) == {"correct": 0, "includes": 1, "numeric": 0}
    for _ in ("with the file", "without it"):
        found = rescore(run.id, registry=memory, extract=r"\[(\d)\]", metric="numeric")
        assert scores(found) == {"correct": 1, "answer_found": 1, "numeric": 1}
        assert scores(rescore(found.id, registry=memory)) == scores(found)
        Path("quiz.jsonl").unlink(missing_ok=True)


def test_a_chosen_scorer_does_not_follow_a_rescore_with_a_taskset(memory, run_eval):
    class Half(Taskset):
        @reward
        def half(self, rollout):
            return 0.5

    run, _ = run_eval(saved(PLAIN))
    half = rescore(run.id, registry=memory, taskset=Half)
    assert (half.mean_reward, "scorer" in half.config) == (0.5, False)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"extract": "(a"}, "not a valid regular expression"),
        ({"metric": ["fuzzy"]}, "'exact', 'includes'"),
        ({"metric": ["numeric"]}, "'Paris' is not a number"),
        ({"scorer": "choice"}, "not a choice letter"),
    ],
)
def test_unusable_scoring_is_refused_before_any_call(run_eval, server, settings, reason):
    with pytest.raises(InputError, match=reason):
        run_eval(saved(PLAIN), **settings)
    assert server.requests == []


@pytest.mark.parametrize("column", ["ideal", "Best Answer", "gold_answer", "notes"])
def test_the_judge_gets_the_reference_or_the_run_says_it_has_none(run_eval, server, caplog, column):
    server.answer = lambda request: "VERDICT: CORRECT"
    run, _ = run_eval(saved([{"question": "q", "Incorrect Answers": "Rome", column: "Paris"}]), scorer="judge")
    asked, is_reference = last_text(server.requests[-1]), column != "notes"
    assert ("<reference>\nParis" in asked, "Rome" in asked) == (is_reference, False)
    assert ("no reference answer" in caplog.text) != is_reference
    assert run.env.args.get("reference") == {"gold_answer": "gold_answer", "notes": "none"}.get(column)


def test_a_repeated_flag_keeps_the_last_and_warns(runs, server):
    repeats = ("-T", 0, "-T", 1, "--scorer=exact", "--scorer", "final", "--headers.X", "k1", "--headers.X", "k2")
    done = runs("eval", saved(PLAIN), *repeats, "-n", 1, "--num-tasks", 1, "--metric", "exact", "--metric", "regex")
    assert [line.split()[1] for line in done.err.splitlines() if "different values" in line] == [
        *("--sampling.temperature", "--scorer", "--headers.X")
    ]
    assert (server.requests[0]["temperature"], "k2" in done.err) == (1, False)


def test_a_rescore_stops_counting_once_its_run_has_gained_episodes(memory):
    (run,) = evaluate("reverse-text", registry=memory, model="baseline/sloppy", num_tasks=5)
    early = rescore(run, registry=memory)
    run = resume(run, registry=memory, num_tasks=40)
    rescore(early, registry=memory)
    board = leaderboard(memory, "reverse-text")
    assert (board.tasks, board.models[0].mean) == (40, pytest.approx(run.mean_reward))
    assert any(run.id in note and "rescore" in note for note in board.notes)
    assert [cell.run_ids for cell in report(memory, "reverse-text").cells] == [(run.id,)]
    again = rescore(run, registry=memory)
    board = leaderboard(memory, "reverse-text")
    assert (board.models[0].run_ids, [note for note in board.notes if run.id in note]) == ((again.id,), [])


def test_a_rescore_stops_counting_once_its_runs_errors_are_retried(run_eval, memory, server):
    server.answer = lambda _: Raw(400, "no") if len(server.requests) == 1 else "x"
    run, _ = run_eval("reverse-text", num_tasks=3, max_concurrent=1)
    rescore(run, registry=memory)
    resume(run, registry=memory)
    assert leaderboard(memory, "reverse-text").tasks == 3


def test_a_rescore_does_not_hide_that_its_run_is_unfinished(run_eval, memory):
    run, _ = run_eval("reverse-text", max_concurrent=1, max_total_tokens=20)
    rescore(run, registry=memory)
    for where in (None, RunFilter(status="completed")):
        for result in (leaderboard(memory, "reverse-text", where=where), report(memory, "reverse-text", where=where)):
            assert any("1 run not completed" in note for note in result.notes)


@pytest.mark.parametrize("format", ["sft", "dpo"])
def test_training_data_is_not_drawn_from_a_run_and_its_rescore_together(run_eval, memory, tmp_path, format):
    run, _ = run_eval("reverse-text", num_tasks=2)
    first, second = rescore(run, registry=memory), rescore(run, registry=memory)
    for runs in ([run, first], [first, second]):
        with pytest.raises(InputError, match=f"{runs[0].id} and {runs[1].id} hold the same rollouts"):
            export_runs(memory, runs, tmp_path / "data.jsonl", format=format)
    assert not (tmp_path / "data.jsonl").exists()
    assert export_runs(memory, [run, first], tmp_path / "all.jsonl").rows == 4


@pytest.mark.parametrize("taskset", ["rows.csv", "suite.toml"])
def test_corrected_answers_count_in_the_rescore_of_a_shuffled_sample(run_eval, memory, tmp_path, taskset):
    def write(answer):
        rows = (f"say {number},{answer} {number}\n" for number in range(100))
        (tmp_path / "rows.csv").write_text("question,answer\n" + "".join(rows))

    write("wrong")
    (tmp_path / "suite.toml").write_text('[subsets.a]\ntaskset = "rows.csv"\nshuffle = true\nnum_tasks = 20')
    run, _ = run_eval(tmp_path / taskset, scorer="exact", num_tasks=10, shuffle=taskset == "rows.csv")
    write("say")
    again = rescore(run, registry=memory)
    assert (run.mean_reward, again.mean_reward, again.episodes) == (0, 1, 10)


def test_a_rescore_keeps_the_tasks_of_several_environments_apart(memory):
    with memory.start_run("mixed", model="m") as run:
        for env, answer in (("sums", "4"), ("cities", "Paris")):
            messages = [{"role": "user", "content": env}, {"role": "assistant", "content": answer}]
            run.record({"env": env, "task": {"id": "0", "answer": answer}, "traces": [{"messages": messages}]})
    episodes = memory.episodes(rescore(run, registry=memory, scorer="exact"))
    assert sorted((each.env.id, each.task.answer, each.reward) for each in episodes) == [
        ("cities", "Paris", 1),
        ("sums", "4", 1),
    ]


def test_a_gate_passes_over_a_rescore_that_its_run_has_outgrown(memory):
    shared = {"registry": memory, "model": "baseline/careful", "tags": ["main"]}
    (base,) = evaluate("reverse-text", num_tasks=5, **shared)
    rescore(base, registry=memory, scorer="exact", tags=["main"])
    resume(base, registry=memory, num_tasks=10)
    (new,) = evaluate("reverse-text", num_tasks=10, **shared)
    assert compare(memory, "tag:main", rescore(new, registry=memory, scorer="exact")).base.run_id == base.id
