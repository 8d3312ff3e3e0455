"""The callback for the trainers of transformers and TRL."""

import logging
import os
import re
from collections.abc import Generator, Iterable, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, Self

from ...layout.scratch import Scratch
from ...layout.values import as_dict, as_list
from ..artifacts.naming import trainers_artifact
from ..errors import InputError, NotFoundError
from ..live import LiveRun
from ..records import Episode, Failure, Run, Status
from ..registry import Registry, Tags
from .libraries import TrainerCallback, gather, wait_for_everyone
from .rewards import RewardFunctions
from .rollouts import Sampling, StepNumbers, groups_of

log = logging.getLogger("runreg")
_STATE = "runreg"
"""The key under which each checkpoint's `trainer_state.json` names its run."""
_LOGGED_REWARD = re.compile(r"rewards/(.+)/mean")


@dataclass(frozen=True)
class _Trainer:
    """What a trainer shows its callbacks."""

    args: Any
    state: Any
    model: Any
    tokenizer: Any

    @property
    def output_dir(self) -> Path:
        return Path(os.path.abspath(self.args.output_dir))

    def sampling(self, rewards: RewardFunctions) -> Sampling:
        args, generation = self.args, getattr(self.model, "generation_config", None)
        for_eval = None if self.model.training else getattr(args, "num_generations_eval", None)
        tokenizer = getattr(self.tokenizer, "tokenizer", self.tokenizer)  # a processor holds its tokenizer
        stops = [
            getattr(holder, name, None)
            for holder in (tokenizer, generation)
            for name in ("eos_token_id", "pad_token_id")
        ]
        return Sampling(
            group_size=for_eval or getattr(args, "num_generations", None) or 1,
            weights=rewards.weights(getattr(args, "reward_weights", None)),
            most_tokens=getattr(args, "max_completion_length", None),
            stop_tokens={token for stop in stops if stop is not None for token in as_list(stop) or [stop]},
        )


def _is_number(value: object) -> bool:
    """A trainer may log texts and lists too. A tensor or an array without dimensions is one number."""
    return isinstance(value, Real) or getattr(value, "ndim", None) == 0


class RunregCallback(TrainerCallback):
    """Records a trainer's scalars and checkpoints as a training run, and with `wrap_rewards` its rollouts.

    Make one in every process. Only the main process opens the store. In a `with` block, an exception ends the run as
    `failed` or `interrupted`.

    Args:
        run: An open run to record into, which the caller finishes. By default the callback starts and finishes one.
        registry: The store for that new run. By default, the one that `Registry.open()` finds.
        experiment: By default the trainer's `run_name`, or else the name of its `output_dir`.
        model: By default the name from which the model was loaded.
        env: A name for the tasks that are trained on. By default the experiment.
        tags: A mapping of names to values, or strings of the form `name` or `name=value`.
        uses: The refs of the artifacts that the run trains on or starts from, such as "preferences:v2".
        checkpoints: "reference" keeps each checkpoint's path and checksums, "copy" its files, and None nothing.

    Example:
        with RunregCallback(experiment="sums") as callback:
            GRPOTrainer(model, callback.wrap_rewards(correct), train_dataset=tasks, callbacks=[callback]).train()
    """

    def __init__(
        self,
        run: LiveRun | None = None,
        *,
        registry: Registry | None = None,
        experiment: str | None = None,
        model: str | None = None,
        env: str | None = None,
        tags: Tags | None = None,
        uses: str | Iterable[str] = (),
        checkpoints: Literal["reference", "copy"] | None = "reference",
    ) -> None:
        if checkpoints not in ("reference", "copy", None):
            raise InputError(
                f"Checkpoints are kept as 'reference' or 'copy', or with None not, but not as {checkpoints!r}."
            )
        if run is not None and not isinstance(run, LiveRun):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise InputError("The callback's first argument is an open run. Name the others, as in experiment=...")
        self.run_id = run.id if run else None
        """The id of the training run, in the main process and once the run has started."""
        self._run, self._is_lent = run, run is not None
        self._registry = Registry(run.writer.store) if run else registry
        self._on_close = ExitStack()
        self._experiment, self._model, self._env, self._tags = experiment, model, env, tags
        self._uses, self._checkpoints = [uses] if isinstance(uses, str) else list(uses), checkpoints
        self._trainer: _Trainer | None = None
        self._rewards: RewardFunctions | None = None
        self._is_training = self._has_trained = self._has_completed = self._has_warned = False
        self._numbers = StepNumbers()
        # The trainer names an eval's dataset only when the eval ends, so the eval's groups wait until then.
        self._eval_groups, self._eval_size = Scratch[list[Episode]](), 0

    def wrap_rewards(self, *functions: Any) -> list[Any]:
        """Wrap all of a TRL trainer's reward functions, so that each rollout is recorded with its scores.

        Args:
            *functions: The trainer's `reward_funcs`, one by one or as a list, in the order of its `reward_weights`.

        Returns:
            The list to give the trainer as `reward_funcs`. Each function keeps its name and its results.

        Raises:
            InputError: No function is given, or this callback has wrapped functions already.

        Example:
            reward_funcs = callback.wrap_rewards(correct, brief)
        """
        if self._rewards:
            raise InputError("Wrap all the reward functions in one call, or each rollout would be recorded twice.")
        listed = [each for given in functions for each in as_list(given) or [given]]
        self._rewards = RewardFunctions(listed, self._record_rollouts, self._record_leftovers)
        return list(self._rewards.wrapped)

    def on_init_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._trainer = _Trainer(args, state, parts["model"], parts.get("processing_class"))
        if self._rewards:
            self._trainer.sampling(self._rewards)  # refuses wrong weights before any time is spent

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if self._is_training:  # the last training ended on an exception
            self._end_training("interrupted")
        self._record_eval("unfinished", "interrupted")  # or an aborted eval's rollouts would join the next eval
        self.on_init_end(args, state, control, **parts)
        self._is_training, self._has_completed, self._numbers = True, False, StepNumbers()
        if not state.is_world_process_zero:
            return
        assert self._trainer is not None
        here, saved = str(self._trainer.output_dir), as_dict(state.stateful_callbacks.get(_STATE))
        parent = None
        if not self._is_lent:
            resumed = self._stored(saved.get("run_id")) if state.global_step else None
            if resumed and saved.get("output_dir") == here:
                self.run_id = resumed.id
            elif resumed or self._has_trained:
                self.run_id, parent = None, resumed and resumed.id
        run = self._open(parent)
        for ref in self._uses:
            run.use_artifact(ref)
        self._has_trained = True
        state.stateful_callbacks[_STATE] = {"run_id": run.id, "output_dir": here}

    def on_substep_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._record_rollouts()

    def on_optimizer_step(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._record_rollouts()

    def on_prediction_step(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._record_rollouts()

    def on_log(self, args: Any, state: Any, control: Any, logs: Mapping[str, Any] | None = None, **parts: Any) -> None:
        self._trainer = _Trainer(args, state, parts["model"], parts.get("processing_class"))
        numbers = {name: value for name, value in (logs or {}).items() if _is_number(value)}
        if (step := self._step()) != state.global_step:
            numbers.pop("epoch", None)  # the trainer logs the epoch of its last step
        if state.is_world_process_zero and numbers:
            with self._training_run() as run:
                run.log(numbers, step=step)
            self._warn_of_other_rewards(numbers)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._checkpoints is None:
            return
        wait_for_everyone()  # the other processes write their own shards and random states
        if state.is_world_process_zero:
            assert self._trainer is not None
            path = self._trainer.output_dir / f"checkpoint-{state.global_step}"
            if not path.is_dir():  # a hyperparameter search saves elsewhere
                log.warning("There is no %s, so the checkpoint of step %s is not recorded.", path, state.global_step)
                return
            with self._training_run() as run:
                name, reference = trainers_artifact(run.experiment, "checkpoint"), self._checkpoints == "reference"
                run.save_artifact(name, path, kind="checkpoint", step=state.global_step, reference=reference)

    def on_evaluate(
        self, args: Any, state: Any, control: Any, metrics: Mapping[str, Any] | None = None, **_: Any
    ) -> None:
        prefixes = [name.removesuffix("_runtime") for name in metrics or () if name.endswith("_runtime")]
        self._record_eval(min(prefixes, key=len, default="eval"), "completed")

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Mapping[str, Any], **_: Any) -> None:
        self.on_evaluate(args, state, control, metrics)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._end_training("completed")
        self._has_completed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        try:
            if isinstance(error, Exception):
                self._end_training("failed", str(Failure.model_validate(error)))
            else:
                self._end_training("interrupted")
        finally:
            self._on_close.close()

    def _end_training(self, status: Status, error: str | None = None) -> None:
        try:
            self._record_leftovers()
        finally:
            self._is_training = False
            if self._run and not self._is_lent:
                self._run.finish(status, error=error)

    def _store(self) -> Registry:
        if self._registry is None:
            self._registry = self._on_close.enter_context(Registry.open())
            self._on_close.callback(setattr, self, "_registry", None)
        return self._registry

    def _stored(self, run_id: str | None) -> Run | None:
        try:
            return self._store().get_run(run_id) if run_id else None
        except NotFoundError:
            return None

    def _open(self, parent: str | None = None) -> LiveRun:
        if self._run and (self._run.is_open or self._is_lent):
            return self._run
        if self.run_id:
            self._run = self._store().open_runs.take_over(self._store().get_run(self.run_id))
            return self._run
        trainer = self._trainer
        assert trainer is not None
        named = trainer.args.run_name if trainer.args.run_name != trainer.args.output_dir else None
        experiment = self._experiment or named or trainer.output_dir.name
        loaded_from = getattr(getattr(trainer.model, "config", None), "name_or_path", None)
        self._run = self._store().start_run(
            experiment,
            model=self._model or loaded_from or type(trainer.model).__name__,
            env=self._env or experiment,
            kind="train",
            layout="packed",
            tags=self._tags,
            config=trainer.args.to_dict(),
            parent_run_id=parent,
        )
        self.run_id = self._run.id
        return self._run

    @contextmanager
    def _training_run(self) -> Generator[LiveRun]:
        """Give the training run. Before or after the training, as for `evaluate()`, it is open for this block only."""
        stored = None if self._is_training or self._is_lent else self._stored(self.run_id)
        run = self._open()
        try:
            yield run
        finally:
            if not self._is_training and not self._is_lent:
                ending = stored.ending if stored else None
                run.finish(ending.status if ending else "completed", error=ending and ending.error)

    def _step(self) -> int:
        """Return the step whose weights the model has. After the training, that may be the best checkpoint's step."""
        assert self._trainer is not None
        args, state = self._trainer.args, self._trainer.state
        if self._has_completed and args.load_best_model_at_end and state.best_model_checkpoint:
            return int(state.best_model_checkpoint.rpartition("-")[2])
        return state.global_step

    def _record_leftovers(self) -> None:
        """Record the eval and the batch that an exception has left. Other processes' batches may never arrive."""
        if self._trainer and self._trainer.args.world_size == 1:
            self._record_rollouts()
        self._record_eval("unfinished", "interrupted")

    def _record_rollouts(self) -> None:
        """Record the batch that has been scored, if any. Every process calls this at the same points."""
        if self._rewards is None or not (rollouts := self._rewards.take()):
            return
        if (trainer := self._trainer) is None:
            raise InputError("The trainer has wrapped reward functions, but not their callback. Add it to `callbacks`.")
        rollouts = gather(rollouts)  # a group may be spread over several processes
        if not trainer.state.is_world_process_zero:
            return
        for group in groups_of(rollouts, trainer.sampling(self._rewards)):
            if trainer.model.training:
                # The trainer logs these rollouts' rewards when the step that is under way has ended.
                for episode in group:
                    self._numbers.place(episode, trainer.state.global_step + 1)
                self._open().record_group(group)
            else:
                self._eval_groups[f"{self._eval_size:012}"] = group
                self._eval_size += 1

    def _record_eval(self, name: str, status: Status) -> None:
        if not self._eval_size:
            return
        groups, self._eval_groups, self._eval_size = self._eval_groups, Scratch[list[Episode]](), 0
        if self.run_id is None:
            with self._training_run():
                pass
        training = self._store().get_run(self.run_id or "")
        env = f"{self._env or training.env.id or training.experiment}/{name}"
        with self._store().start_run(
            env, model=training.model, env=env, layout="packed", tags=self._tags, of=training.id, step=self._step()
        ) as run:
            for _, group in groups.items():
                run.record_group(group)
            run.finish(status)

    def _warn_of_other_rewards(self, names: Iterable[str]) -> None:
        if self._rewards is None or self._rewards.has_reward_model or self._has_warned:
            return
        logged = {found[1] for name in names if (found := _LOGGED_REWARD.fullmatch(name))}
        if others := ", ".join(sorted(logged - self._rewards.logged_names)):
            self._has_warned = True
            log.warning("The recorded rollouts lack the reward %s. Give every reward function to wrap_rewards.", others)
