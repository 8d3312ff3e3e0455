"""The viewer's routes. The registry is synchronous, so each page is made in a thread."""

from collections.abc import Callable
from urllib.parse import parse_qsl

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException

from ...registry import Registry
from ...registry.queries import Reader
from . import (
    artifact_pages,
    compare_page,
    dashboard,
    episode_page,
    exclusions_page,
    experiment_page,
    group_page,
    leaderboard_page,
    run_page,
    runs_page,
    search_page,
    sql_page,
)
from .access import SIGN_IN_PATH, Access, caller_of, is_cross_site
from .request import PageRequest
from .review import review
from .sign_in import sign_in

Page = Callable[[PageRequest], Response]
PAGES: dict[str, Page] = {
    "/": runs_page.runs,
    "/runs/{run:path}": run_page.run,
    "/episodes/{episode}": episode_page.episode,
    "/episodes/{episode}/json": episode_page.raw_json,
    "/traces/{trace}": episode_page.trace,
    "/groups/{episode}": group_page.group,
    "/curves": dashboard.curves,
    "/overlay": dashboard.overlay,
    "/artifacts": artifact_pages.artifacts,
    "/artifacts/{ref}": artifact_pages.version,
    "/artifacts/{ref}/files/{number}": artifact_pages.file,
    "/artifacts/{ref}/tar": artifact_pages.tar,
    "/lineage": artifact_pages.lineage_of,
    "/report": experiment_page.experiment,
    "/report.{ending}": experiment_page.download,
    "/compare": compare_page.compare,
    "/leaderboard": leaderboard_page.leaderboard,
    "/exclusions": exclusions_page.exclusions,
    "/search": search_page.search,
    "/sql": sql_page.sql,
    "/sql.csv": sql_page.download,
}
_PAGES_AT_ONCE = 16
_LONGEST_FORM = 2**18


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for piece in request.stream():
        if len(body := body + piece) > _LONGEST_FORM:
            raise HTTPException(400, f"A form may hold at most {_LONGEST_FORM // 2**10} KiB. Nothing was saved.")
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


def page_router(
    reader: Callable[[], Reader], access: Access, sql_seconds: float, writer: Callable[[], Registry] | None
) -> APIRouter:
    """Make the routes. Labels are saved through `writer`, and without one the viewer is read-only."""
    router = APIRouter(include_in_schema=False)
    threads = CapacityLimiter(_PAGES_AT_ONCE)  # of their own, so that slow pages cannot hold up recording

    async def make(page: Page, request: Request) -> Response:
        path, query, parts = request.scope["path"], request.query_params, request.path_params
        caller = await caller_of(request)
        can_label = writer is not None and caller.role == "write"
        context = (is_cross_site(request), sql_seconds, can_label, access.has_token, request.cookies, caller.name)
        return await to_thread.run_sync(
            lambda: page(PageRequest(reader(), path, query, parts, *context)), limiter=threads
        )

    def add(path: str, page: Page) -> None:
        async def handle(request: Request) -> Response:
            return await make(page, request)

        router.add_api_route(path, handle, methods=["GET", "HEAD"])

    async def save(request: Request) -> Response:
        if (registry := writer) is None:
            raise HTTPException(403, "This viewer is read-only. Nothing was saved.")
        if not access.may_label(request):
            raise HTTPException(403, "Only the viewer's own pages can label. Nothing was saved.")
        form = access.secrets.clean_record(dict(await _form(request)))
        return await make(lambda asked: review(asked, registry(), form), request)

    async def take_token(request: Request) -> Response:
        return await to_thread.run_sync(sign_in, access, request, await _form(request))

    for path, page in PAGES.items():
        add(path, page)
    router.add_api_route("/episodes/{episode}", save, methods=["POST"])
    router.add_api_route(SIGN_IN_PATH, take_token, methods=["POST"])
    return router
