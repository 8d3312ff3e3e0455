"""Templates, examples and the system prompt change what is sent, and never which task it is."""

import json

import pytest

from runreg.layout.errors import InputError
from runreg.registry import Task, compare
from runreg.runner import Taskset, rescore, resume
from runreg.runner.config.file import read_config_file

from support.model_server import Raw, last_text

ROWS = [{"question": "One?", "answer": "1"}, {"question": "{{ 7 * 7 }}?", "answer": "2"}]
ARC = {
    "question": {"stem": "Which?", "choices": [{"label": "1", "text": "x"}, {"label": "2", "text": "y"}]},
    "answerKey": "2",
}


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        (tmp_path / name).write_text(text)
        return str(tmp_path / name)

    return write


def sent(server):
    return sorted([(item["role"], item["content"]) for item in request["messages"]] for request in server.requests)


def test_runs_pair_whatever_their_templates_and_examples(run_eval, server, memory, write):
    tasks, train = write("t.jsonl", ROWS), write("train.csv", "question,answer\nTen?,10\nSix?,6\nTwo?,2\n")
    plain, before = run_eval(tasks)
    server.requests.clear()
    run, after = run_eval(tasks, template="Q: {{ question }}", few_shot=2, few_shot_file=train)
    examples = [("user", "Q: Ten?"), ("assistant", "10"), ("user", "Q: Six?"), ("assistant", "6")]
    assert sent(server) == [[*examples, ("user", "Q: One?")], [*examples, ("user", "Q: {{ 7 * 7 }}?")]]
    assert sorted([(m.role, m.text) for m in episode.task.messages()] for episode in after) == sent(server)
    assert [(e.task.id, e.task.hash) for e in after] == [(e.task.id, e.task.hash) for e in before]
    assert [pair.content_differs for pair in compare(memory, plain.id, run.id).pairs] == [False, False]


@pytest.mark.parametrize(
    ("content", "template", "prompt"),
    [
        ([ARC], "Q: {{ question }}", "Q: Which?\n\nA. x\nB. y"),
        ([ARC], "{{ lettered_options }}\n{{ question.stem }}", "A. x\nB. y\nWhich?"),
        ([ARC], "{% for c in question.choices %}({{ c.label }}) {{ c.text }} {% endfor %}", "(A) x (B) y "),
        ('question,choices,answer\nq,"[""x"", ""y""]",B', "{{ question }} {{ choices | join('/') }}", "q x/y"),
        ("Title\n\nFirst Term,b,answer\n1.50,2,x\n", "{{ first_term }} {{ row['First Term'] }} {{ b }}", "1.50 1.50 2"),
        ('{"a": 1.50, "b": 2, "c": null, "answer": 1}', "{{ a }} {{ b + 1 }}{{ c }} <&>", "1.50 3 <&>"),
        ("instruction,input,answer\nAdd.,,3\n", "{{ instruction }}{{ input }}", "Add."),
        ([{"input": [{"role": "user", "content": "q"}], "ideal": "a"}], "{{ input }} Think.", "q Think."),
    ],
)
def test_a_template_fills_the_prompt(run_eval, server, write, content, template, prompt):
    path = write("t.csv", content)
    _, (first,) = run_eval(path, template=template)
    _, (second,) = run_eval(path, template_file=write("t.j2", f"Please. {template}\r\n"))
    assert list(map(last_text, server.requests)) == [prompt, f"Please. {prompt}"]
    assert first.task.id == second.task.id


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"template": "{{ questoin }}"}, "'questoin', which is not a column. Did you mean 'question'"),
        ({"template": "{{ question }}{% if false %}{{ hnit }}{% endif %}"}, "'hnit', which is not a column"),
        ({"template": "{{ question }} {{ hint }}"}, "line 2: --template cannot be filled: 'hint' is undefined"),
        ({"template": "{{ row.questoin }}"}, "line 1: .*questoin"),
        ({"template": "{question}"}, "names no column"),
        ({"template": "{{ question"}, "line 1: this is not valid Jinja"),
        ({"template": "{{ question.__class__ }}"}, "unsafe"),
        ({"template": "{{ question }}", "template_file": "t.j2"}, "not both"),
        ({"template_file": "absent.j2"}, "absent.j2 cannot be read"),
        ({"few_shot": 1}, "needs --few-shot-file"),
        ({"few_shot": 3, "few_shot_file": "t.jsonl"}, "more examples than the 2"),
        ({"answer_index": 0}, "has no options"),
        ({"columns": "a,b"}, "--columns has no effect"),
    ],
)
def test_a_mistake_is_named_before_any_call(run_eval, server, write, tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        run_eval(write("t.jsonl", [ROWS[0] | {"hint": "h"}, ROWS[1]]), **settings)
    assert server.requests == []


def test_a_task_is_never_its_own_example(run_eval, server, write, caplog):
    tasks = write("t.csv", "question,answer\na,1\nb,2\n")
    train = write("train.csv", "id,question,answer\n1,A,1\n2,a,one\n3,c,3\n")
    run_eval(tasks, few_shot=1, few_shot_file=train)
    assert [[text for _, text in request] for request in sent(server)] == [["A", "1", "b"], ["c", "3", "a"]]
    assert "one fewer" not in caplog.text
    run_eval(tasks, few_shot=2, few_shot_file=train)
    assert "one fewer" in caplog.text


def test_a_judge_is_not_shown_the_examples(run_eval, server, write):
    server.answer = lambda _: "VERDICT: CORRECT"
    run_eval(
        write("t.jsonl", ROWS[:1]), scorer="judge", few_shot=1, few_shot_file=write("x.csv", "input,target\nTen?,10")
    )
    assert "<question>\nOne?\n</question>" in last_text(server.requests[-1])


@pytest.mark.parametrize("name", ["t.j2", "train.jsonl"])
def test_a_resume_refuses_a_changed_file_and_follows_a_moved_one(run_eval, server, memory, write, tmp_path, name):
    files = {"template_file": write("t.j2", "Q: {{ question }}"), "few_shot_file": write("train.jsonl", ROWS)}
    server.answer = lambda request: "1" if "One" in last_text(request) else Raw(400)
    run, _ = run_eval(write("t.jsonl", ROWS), few_shot=1, **files)
    text = (tmp_path / name).read_text()
    write(name, text.replace("Q", "q").replace("One", "Uno"))
    with pytest.raises(InputError, match=r"would change its results: prompts\."):
        resume(run.id, registry=memory)
    server.answer = lambda request: "2"
    setting = "template_file" if name == "t.j2" else "few_shot_file"
    assert resume(run.id, registry=memory, **{setting: write(f"moved-{name}", text)}).mean_reward == 1


def test_a_rescore_finds_its_tasks_without_the_template_or_the_examples(run_eval, server, memory, write, tmp_path):
    server.answer = lambda _: "3"
    files = {"template_file": write("t.j2", "{{ a }} + {{ b }}"), "few_shot_file": write("x.csv", "a,b,answer\n0,0,0")}
    run, _ = run_eval(write("t.csv", "a,b,answer\n1,2,4\n2,2,4\n"), few_shot=1, **files)
    write("t.csv", "a,b,answer\n1,2,3\n2,2,4\n")
    for name in ("t.j2", "x.csv"):
        (tmp_path / name).unlink()
    assert (run.mean_reward, rescore(run.id, registry=memory).mean_reward) == (0, 0.5)


def test_a_comparison_shows_that_a_template_was_edited_in_place(run_eval, memory, write):
    tasks = write("t.jsonl", ROWS)
    runs = [run_eval(tasks, template_file=write("t.j2", f"{word} {{{{ question }}}}"))[0].id for word in "ab"]
    assert [change.key for change in compare(memory, *runs).config_diff] == ["prompts.template"]


def test_a_configs_paths_are_taken_from_its_own_directory(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    (tmp_path / "quizzes").mkdir()
    names = {"taskset": "quizzes", "template_file": "t.j2", "few_shot_file": "quizzes/x.csv"}
    write("t.j2", ""), write("quizzes/x.csv", "")
    write("eval.toml", "".join(f'{key} = "{name}"\n' for key, name in names.items()))
    assert read_config_file(tmp_path / "eval.toml") == {key: str(tmp_path / name) for key, name in names.items()}


WITH_SYSTEM = [
    {"task_id": "x", "question": "a", "system": "Own.", "ideal": "1"},
    {
        "task_id": "y",
        "messages": [{"role": "system", "content": "Own."}, {"role": "user", "content": "b"}],
        "ideal": "1",
    },
    {"task_id": "z", "question": "c", "ideal": "1"},
]


def test_the_system_prompt_replaces_a_rows_own(run_eval, server, write, caplog):
    _, episodes = run_eval(write("t.jsonl", WITH_SYSTEM), system_prompt="Mine.")
    assert sent(server) == [[("system", "Mine."), ("user", text)] for text in "abc"]
    assert [[(m.role, m.text) for m in episode.task.messages()] for episode in episodes] == sent(server)
    assert caplog.text.count("is sent in place of") == 1


def test_the_system_prompt_replaces_that_of_a_task_written_in_python(run_eval, server):
    class Own(Taskset):
        def tasks(self):
            yield Task(prompt="a", system_prompt="Own.")

    run_eval(Own, system_prompt="Mine.")
    assert sent(server) == [[("system", "Mine."), ("user", "a")]]


@pytest.mark.parametrize("ending", ["", "\n", "\r\n\r\n", "\n  \n "])
def test_blank_lines_at_the_end_of_a_template_file_are_not_sent(run_eval, tmp_path, ending):
    (tmp_path / "t.txt").write_bytes(f"Q: {{{{ question }}}}\nA: {ending}".encode())
    (tmp_path / "t.csv").write_text("question,answer\nWhy?,x\n")
    _, (episode,) = run_eval(tmp_path / "t.csv", template_file=str(tmp_path / "t.txt"))
    assert episode.task.prompt == "Q: Why?\nA: "
