"""A data file, or a directory of them, as a taskset."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from ...layout.errors import InputError
from ...registry.records import Task
from .. import scorers
from ..config.model import EvalConfig
from ..datafile import Columns, Dataset, Prompting, has_only_tests
from .scored import NO_REFERENCE, Scored

_MOST_NAMED = 5

log = logging.getLogger("runreg")


class DataTaskset(Scored):
    fills_prompts = True
    """Off for a rescore, which sends no prompt and so needs neither the template nor the examples."""

    def __init__(self, path: Path, config: EvalConfig) -> None:
        columns = Columns(
            *(config.prompt_column, config.answer_column, config.id_column, config.encoding, config.delimiter),
            names=config.columns,
            sheet=config.sheet,
            answer_index=config.answer_index,
        )
        prompting = Prompting(config.template, config.template_file, config.few_shot, config.few_shot_file)
        self.dataset = Dataset(path, columns, prompting)
        super().__init__(config)

    def tasks(self) -> Iterator[Task]:
        return (self.dataset.tasks if self.fills_prompts else self.dataset.rows)(self.check_answer)

    def settle(self, *, as_first_release: bool) -> dict[str, Any]:
        """Choose the scorers that were left open, and find a judge's references. Returns the env's `args`."""
        if as_first_release:
            self.dataset.read_as_first_release()
        most = None if self._config.shuffle else self._config.num_tasks
        if not self.scorer:
            self._choose_scorers(most)
        args = self.env_args()
        if "judge" in self.agents:
            tasks = islice(self.dataset.rows(), most)
            args |= _references(task for task in tasks if "judge" in (self.scorer_of(task), *self.metrics))
        return args | ({"subsets": len(self.dataset.files)} if self.dataset.is_suite else {})

    def _choose_scorers(self, most: int | None) -> None:
        """Choose from the rows that will run, and not from their prompts, so that a template changes nothing."""
        kinds, subsets = defaultdict[str, scorers.TaskKinds](scorers.TaskKinds), set[str]()
        for _, item in islice(self.dataset.items(), most):
            subsets.add(subset := scorers.subset_of(item.task))
            if subset not in self.subset_scorers and not has_only_tests(item.task):
                kinds[subset].add(scorers.Question.of(item.task), has_options=bool(item.options.texts))
        if most is None and (unknown := self.subset_scorers.keys() - subsets):
            raise InputError(f"subset_scorers names {min(unknown)!r}, which is no subset. Nothing was run.")

        alike = defaultdict[scorers.Choice, list[str]](list)
        for subset, found in kinds.items():
            alike[found.choice()].append(subset)
        if self.subset_scorers or len({choice.scorer for choice in alike}) > 1:
            self.subset_scorers |= {subset: choice.scorer for choice in alike for subset in alike[choice]}
        else:
            self.scorer = next((choice.scorer for choice in alike), "exact")
        for (scorer, reason), names in alike.items():
            more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
            which = f" {', '.join(names[:_MOST_NAMED])}{more}" if len(alike) > 1 or self.subset_scorers else ""
            advice = "For worked replies use --scorer final or math" if scorer == "exact" else "--scorer picks another"
            log.info("Scoring%s with `%s`, since %s. %s.", which, scorer, reason, advice)


def _references(judged: Iterator[Task]) -> dict[str, str]:
    """Say where the judge's references come from, unless that is the answer. Returns the same for the env's `args`."""
    counts = Counter(map(scorers.reference_column, judged))
    if columns := [name for name in counts if name]:
        log.info("The judge's reference is in %s. --answer-column names another column.", ", ".join(map(repr, columns)))
    if without := counts[None]:
        which = "any task" if without == counts.total() else f"{without:,} of {counts.total():,} tasks"
        log.warning(NO_REFERENCE, which, "If the file has one, name it with --answer-column.")
        columns.append("none" if without == counts.total() else f"none for {which}")
    return {"reference": ", ".join(columns)} if columns else {}
