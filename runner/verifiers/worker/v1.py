"""A v1 environment: a taskset and the agents that play it."""

import asyncio
import contextlib
import importlib
import itertools
import json
import logging
import os
from typing import Any
from urllib.parse import urlsplit

from . import v1_config, v1_replay
from .link import Json, Link, NotStored
from .transport import Caller, Transport
from .v1_chat import PlainChat
from .v1_runtimes import RuntimeGuard

vf: Any = importlib.import_module("verifiers.v1")
proxy: Any = importlib.import_module("verifiers.v1.interception.server")

_DEFAULT_KEY_VARIABLE = "PRIME_API_KEY"


class V1:
    def __init__(self, settings: Json, link: Link) -> None:
        self._settings = settings
        self._link = link
        self._warnings: list[str] = []
        config = v1_config.resolve(settings["name"], settings["env"], settings["max_turns"], self._warnings)
        self._env = vf.load_environment(config)
        unchosen = [] if settings["only_scores"] else v1_config.on_this_machine_unasked(config, settings["env"])
        self._guard = RuntimeGuard(self._env, list(v1_config.seats_of(config)), unchosen)
        self._context = vf.ModelContext(
            model=settings["model"],
            client=vf.EvalClientConfig(base_url=settings["url"], api_key_var=settings["endpoint"]["key_variable"]),
            sampling=vf.SamplingConfig.model_validate(settings["sampling"]),
        )
        self._source = iter(self._env.taskset)
        self._tasks: list[Any] = []
        self._running: dict[int, list[Any]] = {}
        self._trainable: dict[str, dict[str, bool]] = {}

    async def open(self, resources: contextlib.AsyncExitStack) -> Json:
        if self._settings["only_scores"]:
            v1_replay.require_replayable(self._env)
        else:
            self._guard.check_run()
            await self._start_serving(resources)
        taskset = self._env.taskset
        is_endless = not getattr(taskset, "bounded", not taskset.INFINITE)
        return {"paired_with": self._env.config.id, "is_endless": is_endless, "warnings": self._warnings}

    async def _start_serving(self, resources: contextlib.AsyncExitStack) -> None:
        logging.getLogger(proxy.__name__).setLevel(logging.ERROR)  # a failed call is recorded, and summed up at the end
        self._route_calls()
        chat = PlainChat(lambda client: self._endpoint(client) is not None)
        chat.install()
        resources.push_async_callback(chat.aclose)
        await resources.enter_async_context(self._env.serving())

        setup = self._env.setup

        async def setup_and_mark(agents: Any) -> None:
            self._guard.watch(agents)
            await setup(agents)
            await self._mark_trainable(agents)

        # verifiers calls `setup()` for each episode. A trial call finds a train run's fault before the run exists.
        self._env.setup = setup_and_mark
        # verifiers has no public way to make an episode's agents without running the episode.
        await setup_and_mark(self._env._episode_agents(self._context, [], None, None))  # noqa: SLF001

    async def _mark_trainable(self, agents: Any) -> None:
        by_name = {name: getattr(agents, name) for name in v1_config.seats_of(self._env.config)}
        described = {
            name: {
                "model": agent.ctx.model,
                "trainable": agent.trainable,
                "endpoint": self._endpoint(agent.ctx.client),
                "url": agent.ctx.client.base_url,
            }
            for name, agent in by_name.items()
        }
        if (key := json.dumps(described)) not in self._trainable:
            self._trainable[key] = await self._link.ask("trainable", agents=described)
        for name, trainable in self._trainable[key].items():
            by_name[name].trainable = trainable

    def _endpoint(self, client: Any) -> Json | None:
        """Where runreg is to send this client's calls. None for one that needs what only verifiers' clients do."""
        if client == self._context.client:
            return self._settings["endpoint"]
        has_headers = client.headers or getattr(client, "headers_from_env", None)
        may_use_prime_login = (urlsplit(str(client.base_url)).hostname or "").endswith("pinference.ai")
        if client.type != "eval" or has_headers or may_use_prime_login:
            return None
        names_no_key = client.api_key_var == _DEFAULT_KEY_VARIABLE and _DEFAULT_KEY_VARIABLE not in os.environ
        return {"base_url": client.base_url, "key_variable": None if names_no_key else client.api_key_var}

    def _route_calls(self) -> None:
        resolve_client = proxy.resolve_client

        def routed(config: Any) -> Any:
            client = resolve_client(config)
            if endpoint := self._endpoint(config):
                # The run's headers stay out of the config, which verifiers copies into every trace.
                headers: Json = self._settings["headers"] if config == self._context.client else {}
                client.client = Transport(self._link, endpoint, self._caller, headers).client()
            elif config.type == "eval":
                client.client.event_hooks["request"].append(self._report_progress)
            return client

        proxy.resolve_client = routed

    async def _report_progress(self, request: Any) -> None:
        await self._link.ask("progress", job=self._caller(request)[0])

    def _caller(self, request: Any) -> Caller:
        trace_id = request.headers.get("X-Session-ID")
        for job, slots in self._running.items():
            if any(trace.id == trace_id for slot in slots for trace in slot.traces):
                return job, trace_id
        return None, None

    def tasks(self, start: int, count: int) -> list[Json]:
        """A slice of the tasks. They are kept, so that a taskset that draws at random gives the same ones again."""
        self._tasks += itertools.islice(self._source, max(0, start + count - len(self._tasks)))
        for task in self._tasks[start : start + count]:
            self._guard.check_task(task)
        return [
            {
                "type": type(task).__name__,
                "data": task.data.model_dump(mode="json", exclude_none=True),
                "key": task.key,
                "hash": task.hash,
            }
            for task in self._tasks[start : start + count]
        ]

    async def run(self, job: int, position: int, count: int) -> list[Json]:
        slots = self._running[job] = self._env.slots(self._tasks[position], count)
        try:
            episodes: list[Any] = await asyncio.gather(*(self._env.run_slot(slot, self._context) for slot in slots))
        finally:
            del self._running[job]
        if self._guard.refusal:
            await self._link.ask("refuse", reason=self._guard.refusal)
        return [episode.to_record() for episode in episodes]

    async def score(self, job: int, position: int | None, stored: list[Json]) -> list[Json]:
        if position is None:
            raise NotStored("Scoring needs the task, and the taskset no longer has one with this prompt.")
        self.tasks(position, 1)
        return await asyncio.gather(*(v1_replay.score(self._env, self._tasks[position], item) for item in stored))
