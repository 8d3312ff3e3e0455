import pytest

from runreg.registry import Episode, Registry
from runreg.registry.records import rescore_fields

from support.stores import scored


@pytest.fixture
def memory():
    """For arithmetic, which no database takes part in."""
    with Registry.open(save=False) as registry:
        yield registry


@pytest.fixture
def record():
    """Records a run from `{task: [rollout, ...]}`. A rollout is a reward, an error's text, or a trace's fields."""

    def episode(task, rollout):
        if isinstance(rollout, str):
            return Episode(task=task, error=rollout)
        return Episode(task=task, traces=[scored(**rollout) if isinstance(rollout, dict) else scored(rollout)])

    def record(registry, tasks, *, experiment="exp", model="m", prompts=(), rescores=None, **settings):
        named = tasks if isinstance(tasks, dict) else {f"t{number}": task for number, task in enumerate(tasks)}
        if rescores:
            fields = {"experiment": experiment, "models": [model], "layout": "packed", **settings}
            started = registry.open_runs.start(fields | rescore_fields(rescores))
        else:
            started = registry.start_run(experiment, model=model, layout="packed", **settings)
        with started as run:
            run.record_many(
                episode({"id": name, "prompt": dict(prompts).get(name, f"Do {name}.")}, rollout)
                for name, rollouts in named.items()
                for rollout in rollouts
            )
        return run.id

    return record
