"""A suite file is one run of subsets that each have their own settings, and flags choose among tasks."""

import pytest

from runreg.registry import InputError, compare, leaderboard, summarize
from runreg.runner import EvalConfig, evaluate, rescore, resume, score
from runreg.runner.inputs.listing import inputs_of

from support.model_server import Raw, last_text

SUITE = """
[subsets.sums]
taskset = "data/sums.csv"
template-file = "prompt.j2"
few_shot = 1
few_shot_file = "data/shots.csv"
num_tasks = 2

[subsets.words]
taskset = "data/words.jsonl"
scorer = "includes"
sampling.temperature = 0.5

[subsets.own]
taskset = "own.py"
args.size = 2
"""
OWN = """
from runreg.runner import Taskset, group_reward, reward

class Own(Taskset):
    def __init__(self, size):
        self.size = size

    def tasks(self):
        return [{"id": f"t{n}", "prompt": f"own {n}", "data": {"subset": "mine"}} for n in range(self.size)]

    def respond(self, rollout):
        return "Again." if len(rollout.messages) == 2 else None

    @reward
    def as_given(self, rollout):
        return rollout.task.id == "t0" and rollout.task.data == {"subset": "mine"}

    @group_reward(weight=0)
    def together(self, rollouts):
        return [len(rollouts)] * len(rollouts)
"""


@pytest.fixture
def suite(tmp_path):
    """It lies away from the working directory. The model echoes."""
    (home := tmp_path / "evals").mkdir()
    (home / "data").mkdir()
    for name, text in {
        "mixed.toml": SUITE,
        "own.py": OWN,
        "prompt.j2": "Q: {{ prompt }}",
        "data/sums.csv": "id,problem,answer,level\n1,Say 4,4,1\n2,Say 5,6,2\n3,Say 7,7,10\n",
        "data/shots.csv": "problem,answer\nSay 1,1\n",
        "data/words.jsonl": '{"id": "w", "question": "a cat", "answer": "cat"}\n',
    }.items():
        (home / name).write_text(text)
    return home / "mixed.toml"


def means(registry, run):
    return {subset.subset: subset.mean for subset in summarize(registry, run.id).subsets}


def ids(episodes):
    return [episode.task.id for episode in episodes]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_each_subset_has_its_own_settings(run_eval, memory, server, suite):
    run, episodes = run_eval(suite, num_rollouts=2)
    assert ids(episodes[::2]) == ["own/t0", "own/t1", "sums/1", "sums/2", "words/w"]
    assert (run.env.id, run.planned_episodes, run.errors) == ("mixed", 10, 0)
    assert means(memory, run) == {"own": 0.5, "sums": 0.5, "words": 1}
    assert run.config["subset_scorers"] == {"sums": "numeric", "words": "includes"}
    assert [message.text for message in episodes[4].traces[0].messages] == ["Q: Say 1", "1", "Q: Say 4", "Q: Say 4"]
    assert {last_text(request) for request in server.requests if "temperature" in request} == {"a cat"}
    assert [episode.group_id is not None for episode in episodes[::2]] == [True, True, False, False, False]
    assert (episodes[0].traces[0].rewards["together"], episodes[0].task.data["subset"]) == (2, "own")


def test_flags_win_over_the_subsets_that_they_fit(run_eval, memory, server, suite, caplog):
    run, _ = run_eval(suite, template="T {{ prompt }}", few_shot=0, sampling={"top_p": 0.9}, scorer="exact")
    sent = {last_text(request): request for request in server.requests}
    assert sent.keys() == {"T Say 4", "T Say 5", "T a cat", "own 0", "own 1", "Again."}
    assert (len(sent["T Say 4"]["messages"]), sent["T a cat"]["temperature"], sent["own 0"]["top_p"]) == (1, 0.5, 0.9)
    assert means(memory, run) == {"own": 0.5, "sums": 0, "words": 0}
    assert "--template is used in place of what subsets of mixed have" in caplog.text
    assert resume(run, registry=memory).status == "completed"


def test_a_judge_is_given_only_to_the_subsets_that_use_one(run_eval, memory, server, suite):
    server.answer = lambda request: "VERDICT: INCORRECT" if request["model"] == "j" else last_text(request)
    run, _ = run_eval(
        suite, subset_scorers={"words": "judge"}, judge_model="j", agents={"judge": {"sampling": {"seed": 1}}}
    )
    assert means(memory, run) == {"own": 0.5, "sums": 0.5, "words": 0}
    assert [request["seed"] for request in server.requests if request["model"] == "j"] == [1]


@pytest.fixture
def judged(server, suite):
    """The suite file names the judge `j` for its subset `words`."""
    server.answer = lambda request: "VERDICT: CORRECT" if request["model"] in ("j", "k") else last_text(request)
    edit(suite, 'scorer = "includes"', 'scorer = "judge"\njudge_model = "j"')
    return suite


def test_models_are_ranked_by_the_judge_that_the_suite_file_names(run_eval, memory, judged):
    first, second = (run_eval(judged, model=model)[0] for model in ("a", "b"))
    again = rescore(second, registry=memory)
    board = leaderboard(memory, "mixed")
    assert [(entry.model, entry.rank) for entry in board.models] == [("a", 1), ("b", 1)]
    assert "(judge j," in board.benchmarks[0].scoring
    assert [compare(memory, first, other).cannot_gate for other in (second, again)] == [None, None]


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ('judge_model = "j"', 'judge_model = "k"', "judge k"),
        ("num_tasks = 2", 'num_tasks = 2\nextract = "Say (.)"', "sums: extract Say (.)"),
        ("num_tasks = 2", 'num_tasks = 2\nscorer = "judge"\njudge_model = "k"', "sums: judge k, words: judge j"),
    ],
)
def test_another_scoring_in_the_suite_file_is_told_apart_until_a_rescore(run_eval, memory, judged, old, new, named):
    before, _ = run_eval(judged)
    edit(judged, old, new)
    after, _ = run_eval(judged)
    assert named in compare(memory, before, after).cannot_gate
    assert compare(memory, rescore(before, registry=memory), after).cannot_gate is None


def test_a_python_subsets_judge_is_part_of_the_scoring(run_eval, memory, suite):
    suite.write_text(f'{SUITE}\n[subsets.solver]\ntaskset = "solver-judge"\nargs.size = 1\nagents.judge.model = "j"')
    first, second = run_eval(suite)[0], run_eval(suite, model="j")[0]
    other, _ = run_eval(suite, agents={"judge": {"model": "k"}})
    assert compare(memory, first, second).cannot_gate is None
    assert "solver: judge k" in compare(memory, first, other).cannot_gate


def test_a_rescore_with_flags_changes_only_what_they_name(run_eval, memory, server, suite):
    server.answer = lambda request: "VERDICT: CORRECT" if request["model"] in ("j", "k") else last_text(request)
    run, _ = run_eval(suite)
    with pytest.raises(InputError, match="--judge-model has no effect"):
        rescore(run, registry=memory, judge_model="j")
    judged = rescore(run, registry=memory, subset_scorers={"words": "judge"}, judge_model="j")
    again = rescore(
        rescore(judged, registry=memory, subset_scorers={"sums": "exact"}), registry=memory, judge_model="k"
    )
    assert (again.config["subset_scorers"], server.requests[-1]["model"]) == ({"sums": "exact", "words": "judge"}, "k")


def test_a_later_metric_reads_answers_as_its_subset_does(run_eval, memory, server, suite):
    row = '{"id": "w", "question": "Which?", "choices": ["x", "y", "z"], "answer": ["A", "C"]}'
    (suite.parent / "data/words.jsonl").write_text(row)
    suite.write_text('[subsets.words]\ntaskset = "data/words.jsonl"\nanswers = "any"')
    server.answer = lambda _: "A"
    run, _ = run_eval(suite)
    score(run, registry=memory, name="again", scorer="choice")
    assert [(each.reward, each.metrics["again"]) for each in memory.episodes(run)] == [(1, 1)]


def test_a_resume_does_the_rest_unless_the_suite_has_changed(run_eval, memory, server, suite):
    server.answer = lambda request: Raw(400, "no") if last_text(request) in ("a cat", "Again.") else last_text(request)
    run, episodes = run_eval(suite)
    assert ids(episode for episode in episodes if episode.error) == ["own/t0", "own/t1", "words/w"]
    server.answer = last_text
    for file, old, new in ((suite, "includes", "exact"), (suite.with_name("prompt.j2"), "Q:", "P:")):
        edit(file, old, new)
        with pytest.raises(InputError, match="would change its results"):
            resume(run, registry=memory)
        edit(file, new, old)
    moved = suite.parent.rename(suite.parent.with_name("moved")) / suite.name
    assert means(memory, resume(run, registry=memory, taskset=moved)) == {"own": 0.5, "sums": 0.5, "words": 1}


def test_a_rescore_gives_its_scorer_only_to_the_subsets_that_it_does_not_name(run_eval, memory, suite):
    run, _ = run_eval(suite)
    again = rescore(run, registry=memory, scorer="exact", subset_scorers={"sums": "numeric"})
    assert means(memory, again) == {"own": 0.5, "sums": 0.5, "words": 0}
    assert again.config["subset_scorers"] == {"sums": "numeric", "words": "exact"}


def test_an_eval_says_that_its_scorer_replaces_a_subsets(run_eval, suite, caplog):
    edit(suite, 'scorer = "includes"', "")
    run_eval(suite, scorer="exact", subset_scorers={"sums": "numeric"})
    assert "--scorer is used in place of what subsets of mixed have" in caplog.text


def test_a_rescore_applies_each_subsets_current_rewards(run_eval, memory, server, suite):
    run, _ = run_eval(suite)
    calls = len(server.requests)
    assert means(memory, rescore(run, registry=memory)) == means(memory, run)
    assert means(memory, rescore(run, registry=memory, subset_scorers={"sums": "exact"})) == {
        "own": 0.5,
        "sums": 0,
        "words": 1,
    }
    edit(suite, "includes", "exact")
    edit(suite.parent / "data/sums.csv", "Say 5,6", "Say 5,5")
    edit(suite.with_name("own.py"), '== "t0"', '!= ""')
    again = rescore(run, registry=memory)
    assert (means(memory, again), again.config["subset_scorers"]["words"]) == (
        {"own": 1, "sums": 1, "words": 0},
        "exact",
    )
    suite.unlink()
    with pytest.raises(InputError, match="Could not read the suite"):
        rescore(run, registry=memory)
    assert len(server.requests) == calls


def test_a_suite_lists_the_files_that_it_reads(suite):
    files = [each.path for each in inputs_of(EvalConfig(taskset=str(suite), model="m"))]
    assert sorted(files) == sorted(path for path in suite.parent.rglob("*") if path.is_file())


def test_a_subset_reuses_the_replies_to_its_file_alone(run_eval, server, suite):
    run_eval(suite.parent / "data/words.jsonl", sampling={"temperature": 0.5})
    run_eval(suite, task="words/w", reuse=True)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ('model = "m"', {}, "write `@ "),
        ('[[subsets]]\ntaskset = "own.py"', {}, "needs a table for each subset"),
        ("[subsets.a", {}, "is not valid TOML"),
        ('[subsets.a]\nscorer = "exact"', {}, "names no data file"),
        ('[subsets."a/b"]\ntaskset = "own.py"', {}, "needs another name"),
        ('[subsets.a]\ntaskset = "own.py"\ntemplat = "x"', {}, "Did you mean 'template'"),
        ('[subsets.a]\ntaskset = "own.py"\nmodel = "x"', {}, "setting of the whole run"),
        ('[subsets.a]\ntaskset = "data/none.csv"', {}, "subset 'a': There is no file"),
        ('[subsets.a]\ntaskset = "data"', {}, "is a suite itself"),
        ('[subsets.a]\ntaskset = "sums-v1"', {}, "cannot hold a verifiers environment"),
        ('[subsets.a]\ntaskset = "arithmetic"\nscorer = "exact"', {}, "subset 'a': --scorer has no effect"),
        ('[subsets.a]\ntaskset = "own.py"\nargs.size = 0', {}, "subset 'a': It has no tasks"),
        ('[subsets.a]\ntaskset = "arithmetic"', {"template": "{{ prompt }}"}, "--template has no effect on any"),
        (SUITE, {"judge_model": "j"}, "--judge-model has no effect on any"),
        (SUITE, {"subset_scorers": {"own": "exact"}}, "names no data file"),
        (SUITE, {"executor": "ray"}, "does not work with --executor ray"),
    ],
)
def test_faults_are_named_before_any_call(run_eval, server, suite, text, settings, message):
    suite.write_text(text)
    with pytest.raises(InputError, match=message):
        run_eval(suite, **settings)
    assert server.requests == []


def test_prompt_is_the_rows_prompt_in_any_form(run_eval, server, tmp_path):
    (path := tmp_path / "rows.jsonl").write_text(
        '{"messages": [{"role": "user", "content": "chat"}], "answer": "x"}\n'
        '{"problem": "pick", "choices": ["x", "y"], "answer": "A"}\n'
    )
    run_eval(path, template="<{{ prompt }}>{{ lettered_options }}", scorer="includes")
    assert sorted(map(last_text, server.requests)) == ["<chat>", "<pick>A. x\nB. y"]


@pytest.mark.parametrize(
    ("settings", "chosen"),
    [
        ({"task": ["3", 1]}, ["1", "3"]),
        ({"task": "3", "num_tasks": 1}, ["3"]),
        ({"where": "data.level=2.0"}, ["2"]),
        ({"where": ["data.level>1", "data.level != 10"]}, ["2"]),
        ({"where": "data.level>=2", "num_tasks": 1}, ["2"]),
        ({"where": "data.level<10", "task": ["2", "3"], "shuffle": True}, ["2"]),
    ],
)
def test_tasks_are_chosen_before_n_counts_them(run_eval, memory, suite, settings, chosen):
    run, episodes = run_eval(suite.parent / "data/sums.csv", **settings)
    assert ids(episodes) == chosen
    assert summarize(memory, run.id, where=settings.get("where")).episodes == len(chosen)
    assert resume(run, registry=memory).episodes == rescore(run, registry=memory).episodes == len(chosen)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": ["sums/1", "1"], "num_tasks": 1}, "mixed has no task '1'. Its first task has the id 'sums/1'"),
        ({"task": []}, "the list is empty"),
        ({"where": "data.levle=1"}, "has the field 'data.levle'. Its fields are: data.level, data.subset"),
        ({"where": "data.level=9"}, "No task of mixed has data.level=9"),
        ({"where": "level=1"}, "as in data.level=VALUE"),
        ({"where": "data.level"}, "is not a condition"),
    ],
)
def test_a_choice_that_fits_no_task_is_refused(run_eval, server, suite, settings, message):
    with pytest.raises(InputError, match=message):
        run_eval(suite, **settings)
    assert server.requests == []


def test_failed_in_takes_the_tasks_with_a_wrong_answer(run_eval, memory, server, suite, capsys):
    server.answer = lambda request: Raw(400, "no") if last_text(request) == "a cat" else last_text(request)
    first, _ = run_eval(suite)
    evaluate(suite, registry=memory, model="m", failed_in="latest", dry_run=True)
    assert "Tasks: 2\n" in capsys.readouterr().out
    server.answer = lambda request: "6"
    run, episodes = run_eval(suite, failed_in="latest", where="data.subset=sums")
    assert (ids(episodes), run.config["failed_in"], run.config["task"]) == (["sums/2"], first.id, ["own/t1", "sums/2"])
    assert resume(run, registry=memory, num_rollouts=2).episodes == 2
    with pytest.raises(InputError, match="got no task wrong"):
        run_eval(suite, failed_in=run.id)
