"""A directory of data files is one run, with a mean for each of them."""

import gzip
import re
import shutil

import pytest

from runreg.layout.errors import InputError
from runreg.registry import summarize
from runreg.runner import rescore
from runreg.runner.config.targets import data_path

from support.model_server import last_text


@pytest.fixture
def suite(tmp_path):
    """The model echoes, so `big` scores 1 of 4, and `small.v2` 1 of 1."""
    (path := tmp_path / "quiz.d").mkdir()
    (path / "big.csv").write_text("id,question,answer\n1,a,a\n2,b,x\nx/3,c,x\n4,d,x\n")
    (path / "small.v2.jsonl.gz").write_bytes(gzip.compress(b'{"id": 1, "question": "e", "answer": "e", "subset": "s"}'))
    for name in ("README.md", "LICENSE", ".hidden.csv", "dataset_info.json"):
        (path / name).write_text("not data")
    return path


def means(registry, run):
    summary = summarize(registry, run.id).to_dict()
    return {item["subset"]: item["mean"] for item in summary["subsets"]}, summary["macro_mean"], summary["mean_reward"]


def test_each_file_is_a_subset(run_eval, memory, suite, caplog):
    run, episodes = run_eval(suite)
    assert [episode.task.id for episode in episodes] == ["big/1", "big/2", "big/4", "big/x/3", "small.v2/1"]
    assert [episode.task.data for episode in episodes[3:]] == [
        {"subset": "big"},
        {"subset": "small.v2", "row_subset": "s"},
    ]
    assert (run.env.id, means(memory, run)) == ("quiz.d", ({"big": 0.25, "small.v2": 1}, 0.625, 0.4))
    assert "Passed over" not in caplog.text
    assert means(memory, run_eval(suite / "big.csv")[0]) == ({}, None, 0.25)


def test_a_row_without_an_id_is_known_by_its_subset_and_its_hash(run_eval, suite):
    (suite / "big.csv").write_text("question,answer\na,a\na,a\n")
    alone = [episode.task.id for episode in run_eval(suite / "big.csv")[1]]
    assert [episode.task.id for episode in run_eval(suite)[1][:2]] == [f"big/{name}" for name in alone]


def test_a_rescore_keeps_the_subsets_even_if_the_directory_is_gone(run_eval, memory, suite):
    run, _ = run_eval(suite)
    (suite / "big.csv").write_text((suite / "big.csv").read_text().replace("b,x", "b,b"))
    assert means(memory, rescore(run.id, registry=memory))[1] == 0.75
    shutil.rmtree(suite)
    assert means(memory, rescore(run.id, registry=memory))[1] == 0.625


def test_what_is_left_out_is_named(run_eval, memory, suite, caplog):
    (suite / "more").mkdir()
    (suite / "quiz.txt").touch()
    run, _ = run_eval(suite, num_tasks=2)
    assert "Passed over: more/, quiz.txt." in caplog.text
    assert any("only 1 of the suite's 2 subsets" in note for note in summarize(memory, run.id).notes)
    with pytest.raises(InputError, match="has no data file"):
        run_eval(suite / "more")
    (suite / "big.jsonl").touch()
    with pytest.raises(InputError, match=r"both big\.csv and big\.jsonl"):
        run_eval(suite)


def test_each_subset_takes_its_examples_from_its_own_file(run_eval, server, tmp_path):
    for split in ("test", "dev"):
        (tmp_path / split).mkdir()
        for subject in ("art", "law"):
            (tmp_path / split / f"{subject}_{split}.csv").write_text(f"{subject} {split},1\n")
    run_eval(tmp_path / "test", columns="question,answer", few_shot=1, few_shot_file=str(tmp_path / "dev"))
    first_and_last = sorted((request["messages"][0]["content"], last_text(request)) for request in server.requests)
    assert first_and_last == [("art dev", "art test"), ("law dev", "law test")]


def test_a_bare_name_means_code_before_it_means_a_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("plain", "arithmetic", "package", "my-env", "empty"):
        (tmp_path / name).mkdir()
    for file in (
        "plain/a.csv",
        "arithmetic/a.csv",
        "package/a.csv",
        "package/__init__.py",
        "my-env/a.csv",
        "my_env.py",
    ):
        (tmp_path / file).touch()
    names = ["plain", "arithmetic", "./arithmetic", "package", "my-env", "empty", "owner/name"]
    assert list(filter(data_path, names)) == ["plain", "./arithmetic"]


def test_the_commands_show_the_subsets(sqlite_place, server, suite):
    arguments = ("eval", suite, "-m", "m", "-b", server.url)
    for done in (sqlite_place.runs(*arguments), sqlite_place.runs("show")):
        assert re.search(
            r"big +0\.250 .*\nsmall\.v2 +1\.000 .*\n +macro mean +0\.625.*\n +mean over all +0\.400", done.out
        )
    assert sqlite_place.runs(*arguments, "--json").json[0]["macro_mean"] == 0.625
    assert sqlite_place.runs("show", "--json").json["macro_mean"] == 0.625


def test_subsets_with_scorers_of_their_own_have_their_means_too(run_eval, memory, tmp_path):
    (tmp_path / "mixed").mkdir()
    (tmp_path / "mixed" / "sums.csv").write_text("question,answer\n7,#### 7\n")
    (tmp_path / "mixed" / "words.csv").write_text("question,answer\nParis,Rome\n")
    run, _ = run_eval(tmp_path / "mixed")
    summary = summarize(memory, run.id)
    assert run.config["subset_scorers"] == {"sums": "numeric", "words": "final"}
    assert ({item.subset: item.mean for item in summary.subsets}, summary.macro_mean) == ({"sums": 1, "words": 0}, 0.5)
