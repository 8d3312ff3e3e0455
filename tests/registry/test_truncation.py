"""The truncated share in a listing, also for runs that a release without its sums has recorded into."""

from contextlib import contextmanager

import pytest

from runreg.registry import Episode, doctor, summarize
from runreg.registry.db import read_sums, sums_text

from support.stores import scored


def attempt(task, *flags):
    return Episode(task=task, rollout=0, traces=[scored(is_truncated=flag) for flag in flags])


def share(registry):
    (row,) = registry.list_runs()
    assert row["truncation_rate"] == summarize(registry, row["id"]).truncation_rate
    return row["truncation_rate"], row["truncation_known"]


@contextmanager
def as_first_release(place):
    """That release leaves the truncation sums and `derived` as it found them."""

    def sums(*, of_truncation):
        found = read_sums(place.execute("select tally from run_rows")[0][0])
        return {name: value for name, value in found.items() if name.startswith("trunc") == of_truncation}

    kept, ((derived,),) = sums(of_truncation=True), place.execute("select derived from run_rows")
    yield
    place.execute(f"update run_rows set tally = '{sums_text(sums(of_truncation=False) | kept)}', derived = {derived}")


def test_the_share_is_of_the_current_traces_that_say(registry):
    with registry.start_run("exp") as run:
        assert share(registry) == (None, 0)
        run.record(attempt("unknown", None))
        assert share(registry) == (None, 0)
        run.record_many([attempt("a", True, False, None), attempt("b", True)])
        assert share(registry) == (2 / 3, 3)
        retried = run.record(attempt("a", False))
        registry.score(retried.id, {"late": 1.0})
    assert share(registry) == (0.5, 2)


@pytest.mark.parametrize("began_here", [True, False])
def test_the_share_is_right_whichever_release_recorded_last(place, registry, began_here):
    with registry.start_run("exp") as run:
        if began_here:
            run.record(attempt("a", True))
        with as_first_release(place):
            first = run.record(attempt("a", False))  # as a retry, it leaves the number of episodes as it was
        assert share(registry) == (0, 1)
        registry.score(first.id, {"late": 1.0})
        assert share(registry) == (0, 1)
        with as_first_release(place):
            run.record(attempt("b", True, True))
        assert share(registry) == (2 / 3, 3)
        run.record(attempt("b", True))
    assert share(registry) == (0.5, 2)
    assert doctor(place.root, place.db).findings == []

    place.execute("delete from trace_rows")
    assert registry.list_runs()[0]["truncation_rate"] == 0.5, "the sums cover the run again, so no trace is read"


def test_the_commands_show_the_share_beside_the_mean(sqlite_place):
    with sqlite_place.open() as registry:
        for flags in ([None], [False], [True, False, False, False]):
            with registry.start_run("exp") as run:
                run.record_many(attempt(str(task), flag) for task, flag in enumerate(flags))
    table = [" ".join(line.split()) for line in sqlite_place.runs("list").out.splitlines()]
    cells = ("MEAN (N) TRUNCATED", "1.000 (4) 25.0%", "1.000 (1) 0.0%", "1.000 (1) -")
    assert [cell in line for cell, line in zip(cells, table, strict=True)] == [True] * 4
    assert [row["truncation_rate"] for row in sqlite_place.runs("list", "--json").json] == [0.25, 0, None]
    assert (
        "1.000 over 4 scored episodes without error, with 25.0% of replies truncated" in sqlite_place.runs("show").out
    )
