"""Score stored v0 rollouts. A reward that reads what the run never stored fails, and gets no default."""

import importlib
import inspect
from typing import Any

from . import v0_scoring
from .link import Json, NotStored

vf: Any = importlib.import_module("verifiers")
types: Any = importlib.import_module("verifiers.types")
normalize: Any = importlib.import_module("verifiers.utils.message_utils").normalize_messages

_SCORES = ("reward", "advantage", "metrics", v0_scoring.ERRORS, v0_scoring.WEIGHTS)
_FROM_THE_ROW = ("input", "task", "tool_defs")
# These modules of verifiers probe a state for keys that are optional, or that they set themselves.
_MACHINERY = ("types", "rubric", "rubric_group", "judge_rubric", "env_group")


def _is_machinery(module: str) -> bool:
    is_theirs = module.startswith("verifiers.") and module.rpartition(".")[2] in _MACHINERY
    return is_theirs or module in (__name__, v0_scoring.__name__)


def _checked(method: str, *, takes_key: bool) -> Any:
    def checked(self: "_Partial", *args: Any) -> Any:
        frame = inspect.currentframe()
        caller = frame.f_back if frame else None
        del frame  # a frame that holds itself is freed only by the garbage collector
        if not (caller and _is_machinery(caller.f_globals.get("__name__", ""))):
            if not takes_key:
                self.refuse(f"all of {self.label}, and the run stored only a part")
            elif args[0] == "client":
                self.refuse(f"{self.label}['client'], and a rescore never calls the policy")
            elif args[0] in self.hidden or not (args[0] in self or args[0] in self.optional):
                self.refuse(f"{self.label}[{args[0]!r}], which the run did not store")
        return getattr(super(_Partial, self), method)(*args)

    return checked


class _Partial(dict[str, Any]):
    """A dict that raises NotStored when a reward asks for a key that it lacks, or for all of them."""

    label = "a trajectory's step"
    hidden: tuple[str, ...] = ("reward", "advantage")
    """Keys that the rubric fills in, and whose earlier values are not known."""
    optional: tuple[str, ...] = ()
    """Keys that are always stored, so that a missing one was missing in the rollout too."""
    refusals: list[NotStored]

    def refuse(self, what: str) -> None:
        self.refusals.append(NotStored(f"Scoring needs {what}."))
        raise self.refusals[-1]


for _method in ("__getitem__", "__contains__", "get", "pop", "setdefault"):
    setattr(_Partial, _method, _checked(_method, takes_key=True))
for _method in ("__iter__", "keys", "values", "items", "copy"):
    setattr(_Partial, _method, _checked(_method, takes_key=False))


class _State(_Partial, vf.State):
    label = "state"
    hidden = ()
    optional = ("prompt", "answer", "info", "example_id", "prompt_too_long", "timed_out")


def row_of(stored: Json, dataset: Any) -> Json:
    """Rebuild the dataset's row for a task that is no longer in it."""
    row = stored["columns"] | {name: stored[name] for name in ("prompt", "answer", "info") if name in stored}
    sample: Json = dataset[0] if len(dataset) else {}
    may_be_empty = {"info", "question", "example_id"}
    if isinstance(sample.get("answer"), str):  # verifiers saves no answer that is 0
        may_be_empty.add("answer")
    if lacking := sorted(sample.keys() - row.keys() - may_be_empty):
        raise NotStored(f"The task is not in the dataset now, and the run did not store its {', '.join(lacking)}.")
    return row


def _step(stored: Json, refusals: list[NotStored]) -> _Partial:
    step = _Partial(stored, reward=None, advantage=None)
    step.refusals = refusals
    step.update(prompt=normalize(stored["prompt"]), completion=normalize(stored["completion"]))
    if "response" in stored:
        step["response"] = types.Response.model_validate(stored["response"])
    return step


def _state(fresh: Any, stored: Json) -> _State:
    state = _State(stored["state"] | {name: fresh[name] for name in _FROM_THE_ROW})
    state.refusals = []
    state["input"].update({name: stored[name] for name in ("answer", "info") if name in stored})
    state["prompt"], state["completion"] = normalize(stored["prompt"]), normalize(stored["completion"])
    if "trajectory" in stored:
        state["trajectory"] = [_step(step, state.refusals) for step in stored["trajectory"]]
    else:
        state["trajectory"], state.hidden = [], ("trajectory",)
    error = stored["error"]
    state["error"] = error and getattr(vf, error["type"] or "", vf.Error)(error["message"])
    return state


async def score(env: Any, fresh: list[Any], stored: list[Json]) -> list[Json]:
    """Score a stored group. `fresh` are the states with which its rollouts would start."""
    states = [_state(*pair) for pair in zip(fresh, stored, strict=True)]
    await env.rubric.score_group(states)
    caught = [state.refusals[0] for state in states if state.refusals and v0_scoring.ERRORS not in state]
    if caught:  # by a reward that went on with a guess, perhaps for the whole group
        v0_scoring.note(states, type(env.rubric).__name__, caught[0])
    if isinstance(env, vf.EnvGroup) and not any(v0_scoring.WEIGHTS in state for state in states):
        raise NotStored("No environment of the group takes this task now.")
    return [{name: state[name] for name in _SCORES if state.get(name) is not None} for state in states]
