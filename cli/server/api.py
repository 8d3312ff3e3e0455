"""The JSON API's routes. `app.py` checks the token and the size, and `RemoteRuns` does the recording."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from ...layout import codec
from ...layout.values import plain
from ...registry import InputError, Registry, RunregError
from ...registry.catalog import RunFilter, list_runs, parse_since
from ...registry.queries import Reader, episodes_after, find_open_episode
from ...registry.records import Artifact, Episode, Label, Run, Secrets, Status
from ...registry.remote import RemoteRuns
from .access import HEALTH_PATH, CurrentCaller
from .api_models import (
    Appended,
    EpisodeEnding,
    EpisodePage,
    Health,
    NewLabels,
    NewRun,
    NewScores,
    Opened,
    Problem,
    Receipt,
    RunEnding,
    RunPage,
    Step,
)
from .api_training import add_artifact_routes, add_scalar_routes
from .json_route import JsonRoute, json_response
from .problems import log

PAGE_BYTES = 16 * 2**20
_BINARY = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}}


class _Paging(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not give every run

    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    after: Annotated[str | None, Field(description="The `next` of the page before.")] = None


class _RunQuery(_Paging):
    experiment: str | None = None
    model: str | None = None
    env: str | None = None
    status: Status | None = None
    tag: list[str] = []
    since: str | None = None


class _EpisodeQuery(_Paging):
    history: Annotated[bool, Field(description="Include superseded attempts.")] = False


class _RecordedQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = None
    env: str | None = None
    step: Annotated[int | None, Field(ge=0, lt=2**63)] = None


def _receipt(episode: dict[str, Any]) -> dict[str, Any]:
    named = {name: episode.get(name) for name in ("rollout", "status", "reward", "supersedes")}
    return {"id": episode["id"], "task_id": episode["task"]["id"]} | named


def new_router(prefix: str, *dependencies: Any) -> APIRouter:
    problem = {"model": Problem}
    return APIRouter(
        prefix=prefix,
        route_class=JsonRoute,
        # The bearer only describes what the guard has checked.
        dependencies=[*dependencies, Depends(HTTPBearer(auto_error=False))],
        responses={"4XX": problem | {"description": "Refused"}, "503": problem | {"description": "Try again"}},
        generate_unique_id_function=lambda route: route.name,
    )


def api_router(reader: Callable[[], Registry], runs: RemoteRuns, secrets: Secrets) -> APIRouter:
    router = new_router("/api")
    _add_writes(router, runs)
    _add_open_episodes(router, runs)
    _add_reads(router, reader)
    _add_labels(router, reader, secrets)
    add_scalar_routes(router, reader, runs)
    add_artifact_routes(router, reader, runs)
    return router


def health_router(reader: Callable[[], Reader], secrets: Secrets) -> APIRouter:
    router = APIRouter(responses={"503": {"model": Problem, "description": "The store cannot be read"}})

    @router.get(HEALTH_PATH, response_model=Health, operation_id="get_health")
    def get_health() -> Response:
        """Say whether the server can read its database. This needs no token, and so names no reason."""
        try:
            with reader().store.read():
                return json_response({"status": "ok"})
        except RunregError as error:
            log.warning("The health check failed. %s", secrets.clean_message(str(error)))
            raise HTTPException(503, "The server cannot read its store. Its log has the reason.") from error

    return router


def _add_writes(router: APIRouter, runs: RemoteRuns) -> None:
    @router.post("/runs", response_model=Run)
    def start_run(caller: CurrentCaller, body: NewRun) -> Response:
        """Start a run."""
        return json_response(runs.acting_for(caller).start(dict(body)).to_dict())

    # Stamping validates each episode. Doing it here too would take as long again.
    @router.post("/runs/{run}/episodes", response_model=Receipt | list[Receipt])
    def record_episodes(
        caller: CurrentCaller, run: str, body: Annotated[SkipValidation[Episode | list[Episode]], Body()]
    ) -> Response:
        """Commit one episode, or a list of them whole. One that is sent again under its `id` is recorded once."""
        if isinstance(body, list):
            return json_response([_receipt(episode) for episode in runs.acting_for(caller).record(run, body)])
        try:
            return json_response(_receipt(*runs.acting_for(caller).record(run, [body])))
        except InputError as error:
            raise error.within(0) from None

    @router.post("/runs/{run}/blobs", response_model=Artifact, openapi_extra=_BINARY)
    async def upload_blob(
        caller: CurrentCaller, run: str, request: Request, name: str, media_type: str | None = None
    ) -> Response:
        """Store the body, and return the entry for an episode's `artifacts`. The type defaults to the name's."""
        artifact = await run_in_threadpool(
            runs.acting_for(caller).put_blob, run, name, await request.body(), media_type
        )
        return json_response(artifact.to_dict())

    @router.post("/runs/{run}/heartbeat", response_model=Run)
    def keep_run_open(caller: CurrentCaller, run: str) -> Response:
        """Keep a run open while there is nothing to record."""
        return json_response(runs.acting_for(caller).heartbeat(run).to_dict())

    @router.post("/runs/{run}/finish", response_model=Run)
    def finish_run(caller: CurrentCaller, run: str, body: RunEnding | None = None) -> Response:
        """Close a run, and sync its files."""
        ending = body or RunEnding()
        return json_response(runs.acting_for(caller).finish(run, ending.status, ending.error).to_dict())

    @router.post("/runs/{run}/resume", response_model=Run)
    def resume_run(caller: CurrentCaller, run: str) -> Response:
        """Go on with a run whose client has stopped. Its open episodes are recorded as errors of type `crashed`."""
        return json_response(runs.acting_for(caller).resume(run).to_dict())

    @router.get("/runs/{run}/recorded", response_model=list[tuple[str, int]])
    def list_recorded(run: str, query: Annotated[_RecordedQuery, Query()]) -> Response:
        """List the pairs of a task and a rollout that have an `ok` episode, and so need no redoing."""
        return json_response([list(pair) for pair in runs.recorded(run, **dict(query))])

    @router.post("/episodes/{episode}/scores", response_model=Episode)
    def score_episode(caller: CurrentCaller, episode: str, body: NewScores) -> Response:
        """Add rewards, metrics or a verdict to an episode. Another value for a name that it has is a conflict."""
        return json_response(runs.acting_for(caller).score(episode, body.rewards, body.metrics, body.result).to_dict())


def _add_open_episodes(router: APIRouter, runs: RemoteRuns) -> None:
    # The body is required all the same. Without the union, pydantic warns about FastAPI's alias for it.
    @router.post("/runs/{run}/open-episodes", response_model=Opened)
    def open_episode(
        caller: CurrentCaller, run: str, body: Annotated[SkipValidation[Episode | None], Body()]
    ) -> Response:
        """Begin an episode that is recorded step by step."""
        return json_response({"id": runs.acting_for(caller).open_episode(run, body)})

    @router.post("/episodes/{episode}/append", response_model=Appended)
    def append_step(caller: CurrentCaller, episode: str, body: Step) -> Response:
        """Commit one step of an open episode."""
        fields = ({"messages": body.messages} if "messages" in body.model_fields_set else {}) | (body.model_extra or {})
        position = runs.acting_for(caller).append(episode, body.key, body.trace, body.artifacts, body.call, fields)
        return json_response({"position": position})

    @router.post("/episodes/{episode}/finish", response_model=Receipt)
    def finish_episode(caller: CurrentCaller, episode: str, body: EpisodeEnding | None = None) -> Response:
        """End an open episode, which commits it whole."""
        return json_response(
            _receipt(runs.acting_for(caller).finish_episode(episode, **dict(body or EpisodeEnding())).to_dict())
        )


def _add_labels(router: APIRouter, registry: Callable[[], Registry], secrets: Secrets) -> None:
    @router.post("/episodes/{episode}/labels", response_model=list[Label])
    def label_episode(caller: CurrentCaller, episode: str, body: NewLabels) -> Response:
        """Label an episode of any owner, in the token's name, and return the labels that count."""
        given = secrets.clean_record({"labels": plain(body.labels), "note": body.note})
        labels = registry().label(episode, **given, author=caller.name, remove=body.remove)
        return json_response([label.to_dict() for label in labels])

    @router.get("/episodes/{episode}/labels", response_model=list[Label])
    def list_labels(episode: str) -> Response:
        """List the labels that count for an episode."""
        return json_response([label.to_dict() for label in registry().labels(episode)])


def _add_reads(router: APIRouter, reader: Callable[[], Reader]) -> None:
    @router.get("/runs", response_model=RunPage, name="list_runs")
    def page_of_runs(query: Annotated[_RunQuery, Query()]) -> Response:
        """List runs, newest first."""
        registry = reader()
        try:
            since = parse_since(query.since) if query.since else None
        except InputError as error:
            raise error.at("since") from None
        where = RunFilter(query.experiment, query.model, query.env, query.status, query.tag, since)
        after = registry.get_run(query.after).id if query.after else None
        ids = [row["id"] for row in list_runs(registry.store, where, limit=query.limit + 1, after=after)]
        items = [registry.get_run(run_id).to_dict() for run_id in ids[: query.limit]]
        return json_response({"items": items, "next": ids[-2] if len(ids) > query.limit else None})

    @router.get("/runs/{run}", response_model=Run)
    def get_run(run: str) -> Response:
        return json_response(reader().get_run(run).to_dict())

    @router.get("/runs/{run}/episodes", response_model=EpisodePage)
    def list_episodes(run: str, query: Annotated[_EpisodeQuery, Query()]) -> Response:
        """List a run's episodes in commit order. A page of large ones may have fewer than `limit`."""
        items, size = list[dict[str, Any]](), 0
        for fields in episodes_after(reader().store, run, query.after, history=query.history):
            if len(items) == query.limit or size > PAGE_BYTES:
                return json_response({"items": items, "next": items[-1]["id"]})
            items.append(fields)
            size += len(codec.dumps(fields))
        return json_response({"items": items, "next": None})

    @router.get("/episodes/{episode}", response_model=Episode)
    def get_episode(episode: str) -> Response:
        """Get an episode. One that is still open has no `status`."""
        with (registry := reader()).store.read() as connection:  # first, since it may end meanwhile
            still_open = find_open_episode(connection, episode)
        return json_response((still_open.episode if still_open else registry.get_episode(episode)).to_dict())
