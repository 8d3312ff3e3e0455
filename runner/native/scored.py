"""A taskset whose reward is a built-in scorer."""

import asyncio
import logging
from functools import partial
from typing import Any

from ...layout.errors import InputError
from ...registry.queries import ANSWER_FOUND
from ...registry.records import EXTRACTING, EXTRACTOR, Task, Trace, holds_marker
from .. import scorers
from ..config.model import EvalConfig
from ..datafile import SCORED_OPTIONS, code_tests_of, fold, has_only_tests, has_tests, own_messages
from ..sandbox import Sandboxes
from ..taskset import Agent, Agents, Rollout, Taskset, reward

NO_REFERENCE = "The judge has no reference answer for %s, and grades by its own knowledge. %s"
UNSCORED = (
    "The task %r is from a code benchmark, and has no answer for `%s` to compare a reply with. Such replies get no "
    "reward and count in no mean. %s."
)

log = logging.getLogger("runreg")


class Scored(Taskset):
    """Scores the reply against the task's answer, with one of the built-in scorers."""

    def __init__(self, config: EvalConfig) -> None:
        self.scorer: str | None = config.scorer
        """None if each subset has its own, or until one is chosen."""
        self.subset_scorers: dict[str, str] = {} if config.scorer else dict(config.subset_scorers)
        self.subset_answers: dict[str, str | None] = {}
        """The setting `answers` of each subset of a suite file, for scoring that suite's stored episodes."""
        self.metrics = {name: partial(self.score_with, name) for name in config.metric or ()}
        self._config = config
        named = {config.scorer, *self.subset_scorers.values(), *self.metrics}
        for flag, given in (("--judge-model", config.judge_model), ("--judge-prompt", config.judge_prompt)):
            if given and "judge" not in named:
                raise InputError(f"{flag} goes with --scorer judge. Nothing was run.")
        self._judge_template = config.judge_prompt and scorers.JudgeTemplate(config.judge_prompt)
        self._tester = scorers.Tester(Sandboxes(config.sandbox, config.sandbox_image, config.sandbox_limits))
        self._has_told_of_unscored = False
        if scorers.TESTS in named:
            self.require_sandbox()
        if "math" in named:
            scorers.require_math_verify()
        if config.scorer and config.subset_scorers:
            log.warning("--scorer %s applies to every subset, in place of subset_scorers.", config.scorer)
        self.agents = ("agent", "judge") if "judge" in named else ("agent",)

    def setup(self, agents: Agents[Agent]) -> None:
        if "judge" in self.agents:
            agents.judge.model, agents.judge.trainable = self._config.judge_model, False

    def require_sandbox(self) -> None:
        """Raise InputError unless the scorer `tests` has a sandbox to run in."""
        self._tester.sandboxes.require()

    @property
    def judge_needs_reference(self) -> bool:
        return "judge" in self.agents and (not self._judge_template or self._judge_template.uses_reference)

    def scorer_of(self, task: Task) -> str:
        return self.subset_scorers.get(scorers.subset_of(task)) or self.scorer or "final"

    def question_of(self, task: Task) -> scorers.Question:
        """The task as scorers see it. Several options in its answer are all required, unless any one is accepted."""
        question = scorers.Question.of(task)
        if len(scorers.alternatives(task.answer)) < 2:
            return question
        # BIG-bench and TruthfulQA mark each option that would be right by itself.
        default = "any" if any(fold(name) in SCORED_OPTIONS for name in task.data or ()) else "all"
        answers = self._config.answers or self.subset_answers.get(scorers.subset_of(task)) or default
        return scorers.requiring_all(question) if answers == "all" else question

    def versions(self) -> dict[str, str]:
        """The extractor's version, if a scorer or a metric uses the extractor."""
        used = {self.scorer, *self.subset_scorers.values(), *self.metrics}
        return {EXTRACTOR: scorers.EXTRACTOR_VERSION} if used & EXTRACTING else {}

    def reads_marker(self, task: Task, trace: Trace) -> bool:
        """Whether a secret was taken out of what the task's scorer or a metric would read."""
        read = [Rollout(task, trace, Agents({})).reply, task.answer]
        if "judge" in (self.scorer_of(task), *self.metrics):
            asked = own_messages(task) or trace.prompt()
            read += [scorers.reference_of(task), *(message.text for message in asked if message.role == "user")]
        if scorers.TESTS in (self.scorer_of(task), *self.metrics) and has_tests(task):
            read += code_tests_of(task)
        return holds_marker([*read, self.question_of(task).options])

    def scores_alike(self, task: Task, trace: Trace) -> bool:
        """Whether a stored trace would get its reward and metrics again. No judge is asked, and no code is run."""
        question, reply = self.question_of(task), Rollout(task, trace, Agents({})).reply
        if self.reads_marker(task, trace):
            return True  # the score was given to text that is not stored
        stored = [(self.scorer_of(task), trace.rewards.get("correct"))]
        stored += [(name, trace.metrics.get(name)) for name in self.metrics]
        for scorer, score in stored:
            if score is None or scorer == scorers.TESTS:
                continue
            if scorer == "judge":
                if question.answer != task.answer:
                    return False
            elif scorers.grade(scorer, reply, question, self._config.extract).score != score:
                return False
        return True

    def scorer_settings(self) -> dict[str, Any]:
        return {"scorer": self.scorer, "subset_scorers": self.subset_scorers}

    def chosen_settings(self) -> dict[str, Any]:
        """The settings that may have been chosen from the tasks, to be stored as if they were given."""
        return self.scorer_settings()

    def env_args(self) -> dict[str, Any]:
        """What the run's env says of its scoring."""
        given = self._config.model_dump(include={"judge_model", "extract", "answers"})
        return {name: value for name, value in (self.scorer_settings() | given).items() if value}

    def check_answer(self, task: Task) -> None:
        """Raise ValueError if the task's scorer or a metric cannot use its answer."""
        scorer, question = self.scorer_of(task), self.question_of(task)
        self._check(scorer, task, question)
        for name in self.metrics:
            try:
                self._check(name, task, question)
            except ValueError as error:
                raise ValueError(f"for --metric {name}, {error}") from error
        if has_only_tests(task) and scorer not in ("judge", scorers.TESTS) and not self._has_told_of_unscored:
            self._has_told_of_unscored = True
            advice = (
                "--scorer tests runs its tests" if has_tests(task) else "Only a taskset of your own can run its tests"
            )
            log.warning(UNSCORED, task.id, scorer, advice)

    def _check(self, scorer: str, task: Task, question: scorers.Question) -> None:
        if scorer == scorers.TESTS:
            code_tests_of(task)
        elif scorer == "judge" and self._judge_template:
            scorers.judge_prompt(question.text, "", scorers.reference_of(task), self._judge_template, task.data)
        elif not has_only_tests(task):
            scorers.check_answer(scorer, question)

    def require_answer(self, task: Task) -> None:
        """Check one task, for all those of a run that has no file."""
        try:
            self.check_answer(task)
        except ValueError as error:
            raise InputError(
                f"--scorer {self.scorer_of(task)} cannot score the task {task.id!r}: {error}. Nothing was run."
            ) from error
        if self.judge_needs_reference and scorers.reference_column(task) is None:
            log.warning(NO_REFERENCE, f"the task {task.id!r}", "The others may have none either.")

    @reward
    async def correct(self, rollout: Rollout) -> float | None:
        scorer, question = self.scorer_of(rollout.task), self.question_of(rollout.task)
        if (grade := await self._grade(scorer, rollout, question)) is None:
            return None
        if scorer in EXTRACTING or self._config.extract:
            rollout.info[scorers.EXTRACTED_ANSWER] = grade.extracted
            rollout.metric(ANSWER_FOUND, grade.extracted is not None)
        if doubt := scorers.doubt(scorer, grade, rollout.reply, question, self._config.extract):
            rollout.info[scorers.DOUBT] = doubt
        return grade.score

    async def score_with(self, scorer: str, rollout: Rollout) -> float | None:
        grade = await self._grade(scorer, rollout, self.question_of(rollout.task))
        return grade and grade.score

    async def _grade(self, scorer: str, rollout: Rollout, question: scorers.Question) -> scorers.Grade | None:
        """None if the scorer compares answers, and the task has only tests."""
        if scorer == "judge":
            return await self._judged(rollout, question)
        if scorer == scorers.TESTS:
            return await self._tested(rollout)
        if has_only_tests(rollout.task):
            return None
        grade = partial(scorers.grade, scorer, rollout.reply, question, self._config.extract)
        return await asyncio.to_thread(grade) if scorer == "math" else grade()  # `math` waits for another process

    async def _tested(self, rollout: Rollout) -> scorers.Grade:
        pattern = self._config.extract
        if (code := scorers.found_by(pattern, rollout.reply) if pattern else rollout.reply) is None:
            return scorers.Grade(0.0)
        score, rollout.info[scorers.TESTS] = await self._tester.test(code, rollout.task)
        return scorers.Grade(score, code if pattern else None)

    async def _judged(self, rollout: Rollout, question: scorers.Question) -> scorers.Grade:
        pattern = self._config.extract
        if (text := scorers.found_by(pattern, rollout.reply) if pattern else rollout.reply) is None:
            return scorers.Grade(0.0)
        asked = own_messages(rollout.task) or rollout.trace.prompt()
        prompt = "\n\n".join(message.text for message in asked if message.role == "user")
        reference = question.answer if question.answer != rollout.task.answer else scorers.reference_of(rollout.task)
        if (readable := scorers.without_markers(text, reference)) is None:
            return scorers.Grade(0.0)
        request = scorers.judge_prompt(prompt, text, readable[1], self._judge_template, rollout.task.data)
        verdict = await rollout.agents.judge.run(request)
        return scorers.Grade(scorers.judge_verdict(verdict.reply), text if pattern else None)
