"""A setting is declared once, on its field of `EvalConfig`."""

import tomllib

import pytest

from support.stores import finish

# The `runs` command of a release that declares three more settings.
RUNS = """
from typing import Annotated, Literal
from pydantic.fields import FieldInfo
from runreg.cli import main
from runreg.runner.config.model import Count, EvalConfig
from runreg.runner.config.declarations import Flag, Rule

for name, declaration in {
    "dialect": Annotated[Literal["a", "b"] | None, Flag("Which dialect.", "a|b", on=("eval", "resume"))],
    "pace": Annotated[Count | None, Flag("How fast.", "--pace -p"), Rule.RESUME | Rule.POLICY],
    "probes": Annotated[list[str] | None, Flag("What to probe.", "--probe NAME"), Rule.RESCORE],
}.items():
    EvalConfig.model_fields[name] = FieldInfo.from_annotated_attribute(declaration, None)
EvalConfig.model_rebuild(force=True)
main()
"""
EVAL = ("eval", "arithmetic", "-m", "baseline/careful", "-n", 1)


@pytest.fixture
def runs(sqlite_place):
    return lambda *arguments, code=0: finish(sqlite_place.python(RUNS, *arguments), code)


@pytest.mark.slow
def test_a_declared_setting_gets_its_flag_in_the_commands_that_may_change_it(runs):
    for command, expected in {
        "eval": ["--dialect", "--pace", "--probe"],
        "resume": ["--pace"],
        "rescore": ["--probe"],
    }.items():
        shown = runs(command, "--help").out
        assert [flag for flag in ("--dialect", "--pace", "--probe") if flag in shown] == expected
    assert "pace: Input should be greater than or equal to 1" in runs(*EVAL, "-p", 0, code=2).err


@pytest.mark.slow
def test_a_declared_setting_is_a_config_key_and_its_rules_hold(runs, sqlite_place, tmp_path):
    def stored(*arguments):
        (run,) = runs(*arguments, "--json").json
        config = tomllib.loads((sqlite_place.root / run["dir"] / "config.toml").read_text())
        return [config.get(name) for name in ("dialect", "pace", "probes")]

    (file := tmp_path / "eval.toml").write_text('dialect = "a"\npace = 1\n')
    assert stored(*EVAL, "@", file, "-p", 5, "--probe", "x", "--probe", "y") == ["a", 5, ["x", "y"]]
    assert stored("resume", "latest", "--pace", 9, "--dialect", "a") == ["a", 9, ["x", "y"]]
    refusal = runs("resume", "latest", "--dialect", "b", code=2).err
    assert "this would change its results: dialect ('a' -> 'b')" in refusal
    assert stored("rescore", "latest", "--probe", "z") == ["a", 9, ["z"]]


def test_other_commands_load_neither_the_runner_nor_the_records(sqlite_place):
    script = "import atexit, sys; from runreg.cli import main; atexit.register(lambda: print(*sys.modules)); main()"
    for arguments in (["list"], ["--help"]):
        loaded = finish(sqlite_place.python(script, *arguments), 0).out.split()
        assert "runreg.cli.settings" in loaded
        assert not {"runreg.runner", "runreg.registry.records"} & set(loaded)
