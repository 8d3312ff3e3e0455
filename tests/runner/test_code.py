"""The scorer `tests` runs a reply's code against the tests of HumanEval and MBPP."""

import csv
import gzip
import json
import random
import textwrap

import pytest

from runreg.registry import InputError
from runreg.runner import rescore, resume, score
from runreg.runner.scorers import harness

from support import shared_fixtures
from support.model_server import last_text

pytestmark = pytest.mark.usefixtures("bubblewrap")

DOUBLE = {
    "task_id": "double",
    "prompt": 'import math\n\n\ndef twice(x):\n    return 2 * x\n\n\ndef double(x):\n    """Double x."""\n',
    "entry_point": "double",
    "test": "def check(candidate):\n    assert candidate(2) == twice(2)\n    assert candidate(0) == 0\n",
}
WHOLE = "def double(x):\n    return math.floor(twice(x))\n"
# Written for these tests, with the columns of mbpp.jsonl and of sanitized-mbpp.json.
MBPP = {
    "text": "Write a function to find the depth of a tree.",
    "code": "class Node:\r\n\tdef __init__(self, child=None):\r\n\t\tself.child = child\r\n"
    "def depth(node):\r\n\treturn 1 + depth(node.child) if node else 0",
    "task_id": 11,
    "test_setup_code": "root = Node(Node())\r\n",
    "test_list": ["assert depth(root) == 2", "assert depth(None) == 0"],
    "challenge_test_list": ["assert False"],
}
SANITIZED = {
    "source_file": "questions.ipynb",
    "task_id": 2,
    "prompt": "Write a function to halve a number.",
    "code": "def check(x):\n  return x / 2",
    "test_imports": ["import math"],
    "test_list": ["assert math.isclose(check(3), 1.5)"],
}


def fenced(code, tag="python"):
    return f"```{tag}\n{code}\n```"


def humaneval():
    path = shared_fixtures("benchmarks") / "humaneval/HumanEval.jsonl.gz"
    return path, [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]


def saved(*rows, name="code.jsonl"):
    with open(name, "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return name


@pytest.fixture
def outcomes(run_eval, server):
    """Gives each reply to a copy of the row, and returns what the episodes keep of their tests."""

    def run(row, *replies, **settings):
        rows = [row | {"task_id": f"{number:02}", "system": str(number)} for number in range(len(replies))]
        server.answer = lambda request: replies[int(request["messages"][0]["content"])]
        _, episodes = run_eval(saved(*rows), **settings)
        kept = [episode.traces[0].info["tests"] for episode in episodes]
        assert [episode.reward for episode in episodes] == [item["outcome"] == "passed" for item in kept]
        return kept

    return run


FORMS = {
    "body": lambda row: row["canonical_solution"],
    "stripped body": lambda row: row["canonical_solution"].strip(),
    "fenced body": lambda row: fenced(row["canonical_solution"]),
    "body with no margin": lambda row: "Here:\n" + fenced(textwrap.dedent(row["canonical_solution"]), ""),
    "body and a cut-off rest": lambda row: row["canonical_solution"] + "\n\ndef another(x):\n    return (x +",
    "body that closes a fence": lambda row: row["canonical_solution"] + "```\nThat is all.",
    "whole": lambda row: row["prompt"] + row["canonical_solution"],
    "whole in prose": lambda row: f"Sure, here it is.\n{row['prompt']}{row['canonical_solution']}\nIt's done.",
    "fenced whole": lambda row: f"So:\n{fenced(row['prompt'] + row['canonical_solution'])}\nUse:\n{fenced('f(1)')}",
    "whole in a list": lambda row: "1. So:\n" + textwrap.indent(fenced(FORMS["whole"](row), "Python3"), "   "),
    "unclosed, with CRLF": lambda row: f"```py\n{FORMS['whole'](row)}".replace("\n", "\r\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_canonical_solution_is_found_in_each_form(form):
    def program(source):
        tree = harness.ast.parse(source)
        for node in harness.ast.walk(tree):  # a margin that is taken off also leaves a docstring's blank lines
            if isinstance(node, harness.ast.Constant) and isinstance(node.value, str):
                node.value = " ".join(node.value.split())
        return harness.ast.dump(tree)

    for row in humaneval()[1]:
        names = {row["entry_point"]}
        found, _ = harness.code_in(FORMS[form](row), harness._stub_in(row["prompt"], names), names)
        assert program(found) == program(FORMS["whole"](row)), row["task_id"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "mean"), [(FORMS["body"], 1), (FORMS["fenced whole"], 1), (lambda row: fenced(row["prompt"]), 0)]
)
def test_all_of_humaneval_with_no_flag(run_eval, server, form, mean):
    path, rows = humaneval()
    replies = {row["prompt"]: form(row) for row in rows}
    server.answer = lambda request: replies[last_text(request)]
    run, _ = run_eval(path)
    assert (run.config["scorer"], run.scored, run.mean_reward) == ("tests", 164, mean)


def test_a_template_leaves_the_start_of_the_function_known_to_a_rescore_and_to_score(run_eval, server, memory):
    path, rows = humaneval()
    server.answer = lambda request: rows[0]["canonical_solution"]
    template = "Go on from {{ prompt.splitlines()[3] }}"
    run, _ = run_eval(path, num_tasks=2, template=template)
    assert (run.config["scorer"], run.mean_reward, resume(run, registry=memory).status) == ("tests", 0.5, "completed")
    assert rescore(run, registry=memory).mean_reward == 0.5
    assert score(run, registry=memory, name="again", scorer="tests").mean == 0.5
    notes = [row["note"] for row in memory.sql("select note from labels order by number")]
    assert (notes[0].startswith("failed\nTraceback"), notes[1]) == (True, "passed")


def test_right_code_passes_however_it_is_presented(outcomes):
    replies = [
        f"<think>{fenced('def double(x): return 0')}\n</think>\n    return twice(x)",
        f"Wrong:\n{fenced('def double(x): return 0')}\nRight:\n{fenced(WHOLE)}\n{fenced('4', 'text')}",
        fenced("import no_such_module\nTWO = 2\ndef check(x): return TWO * x")
        + "\n"
        + fenced("double = lambda x: check(x)"),
        f"from __future__ import annotations\n{WHOLE}\nif __name__ == '__main__':\n    double(input())",
        "    thought = 0\n    return [2 * x][thought]",
        WHOLE
        + "import sys, threading, time\nthreading.Thread(target=time.sleep, args=[3]).start()\nsys.stdout.close()",
    ]
    assert [item["outcome"] for item in outcomes(DOUBLE, *replies)] == ["passed"] * len(replies)


def test_code_that_fails_or_leaves_early_scores_0_and_its_output_is_kept(outcomes, caplog):
    expected = {
        "": "failed",
        "    pass": "failed",
        "I cannot do that.": "failed",
        "    print('trying')\n    return x": "failed",
        fenced(WHOLE + "def broken(:"): "failed",
        "import no_such_module\n" + WHOLE: "failed",
        WHOLE + "import sys\nsys.exit(0)": "exited",
        "    import os\n    print('passed')\n    os._exit(0)": "exited",
    }
    kept = outcomes(DOUBLE, *expected)
    assert [item["outcome"] for item in kept] == [*expected.values()]
    assert kept[3]["output"].startswith("trying\nTraceback")
    assert "assert candidate(2) == twice(2)" in kept[3]["output"]
    assert "SyntaxError" in kept[4]["output"]
    assert "imports no_such_module" in caplog.text


def test_a_reply_that_draws_random_numbers_draws_the_same_each_time(outcomes):
    reply = f"import random\nassert random.random() == {random.Random(0).random()}\n{WHOLE}"
    assert [item["outcome"] for item in outcomes(DOUBLE, reply)] == ["passed"]


def test_a_limit_scores_0(outcomes):
    replies = (WHOLE + "import time\ntime.sleep(8)", WHOLE + "print('x' * 9000)", WHOLE + "b'x' * (128 << 20)")
    kept = outcomes(DOUBLE, *replies, sandbox_limits={"seconds": 1, "output_kb": 4, "memory_mb": 64})
    assert [item["outcome"] for item in kept] == ["time_limit", "output_limit", "failed"]


def test_mbpp_shows_its_tests_and_runs_their_setup(outcomes, server, caplog):
    replies = (
        MBPP["code"],
        f"[BEGIN]\n{MBPP['code']}\n[DONE]\ndef depth(x): 0",
        MBPP["code"].replace("1 +", "2 +"),
        "",
    )
    assert [item["outcome"] for item in outcomes(MBPP, *replies)] == ["passed", "passed", "failed", "failed"]
    asked = f"{MBPP['text']} Your code should pass these tests:\n\nassert depth(root) == 2\nassert depth(None) == 0"
    assert last_text(server.requests[0]) == asked
    assert "does not name the function" not in caplog.text
    outcomes(MBPP, "", template="{{ text[:16] }}")
    assert "does not name the function" in caplog.text


def test_sanitized_mbpp_is_read_as_json_and_as_a_table(run_eval, server, tmp_path):
    (tmp_path / "mbpp.json").write_text(json.dumps([SANITIZED]))
    with open("mbpp.csv", "w", newline="") as file:
        csv.writer(file).writerows([SANITIZED.keys(), SANITIZED.values()])
    server.answer = lambda request: fenced(SANITIZED["code"])
    assert [run_eval(name)[0].mean_reward for name in ("mbpp.json", "mbpp.csv")] == [1, 1]
    assert last_text(server.requests[0]) == last_text(server.requests[1])


@pytest.mark.parametrize("tests", ["import no_such_module\n" + DOUBLE["test"], "def check(candidate:\n"])
def test_tests_that_cannot_run_are_an_error_and_no_zero(run_eval, server, tests):
    server.answer = lambda request: WHOLE
    _, (episode,) = run_eval(saved(DOUBLE | {"test": tests}))
    assert (episode.status, episode.reward) == ("error", None)
    assert "the task's own tests cannot run" in str(episode.error)


def test_tests_in_another_form_never_pass_by_not_being_run(run_eval, server, caplog):
    other = saved(DOUBLE | {"test": "import unittest\nclass Tests(unittest.TestCase): ..."})
    for path in (other, saved({"question": "2+2?", "answer": "4"}, name="sums.jsonl")):
        with pytest.raises(InputError, match=r"line 1: .*(does not define|no tests)"):
            run_eval(path, scorer="tests")
    assert server.requests == []
    assert run_eval(other)[0].scored == 0
    assert "Only a taskset of your own" in caplog.text


def test_a_suite_gives_tests_only_to_its_code(run_eval, server, tmp_path):
    (tmp_path / "suite").mkdir()
    saved(DOUBLE, name="suite/code.jsonl")
    saved({"question": "2+2?", "answer": "4"}, name="suite/sums.jsonl")
    server.answer = lambda request: "4" if "2+2" in last_text(request) else WHOLE
    run, _ = run_eval(tmp_path / "suite")
    assert (run.config["subset_scorers"], run.scored, run.mean_reward) == ({"code": "tests", "sums": "numeric"}, 2, 1)


@pytest.mark.parametrize("settings", [{}, {"scorer": "tests"}, {"scorer": "judge", "metric": "tests"}])
def test_without_a_sandbox_no_model_is_asked(run_eval, server, programs, settings):
    with pytest.raises(InputError, match="apt install bubblewrap"):
        run_eval(saved(DOUBLE), **settings)
    assert server.requests == []
