"""`runs view`."""

import sys
import threading
from contextlib import ExitStack, closing
from typing import Annotated

import typer

from ... import registry as api
from ..options import DbOption, RootOption
from ..render import output

DEFAULT_PORT = 7867

Port = Annotated[int, typer.Option("--port", min=0, max=65535, metavar="N", help="0 takes any free port.")]
Host = Annotated[
    str, typer.Option("--host", metavar="ADDRESS", help="Where to listen. Beyond loopback, a token is required.")
]
AllowHost = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Another host name that leads here. Requires a token. Repeatable."),
]
SqlTimeout = Annotated[float, typer.Option(min=0.001, max=3600, metavar="SECONDS", help="The SQL page's time limit.")]


def view(
    port: Port = DEFAULT_PORT,
    host: Host = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(
            envvar="RUNS_VIEW_TOKEN",
            metavar="TEXT",
            help="A token that readers must give, unless they have one from `runs token`. Prefer the variable.",
        ),
    ] = None,
    allow_host: AllowHost = None,
    sql_timeout: SqlTimeout = 10,
    open_browser: Annotated[bool, typer.Option("--open/--no-open", help="Open a browser.")] = True,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Turn labelling off, so that no result is changed.")
    ] = False,
    root: RootOption = None,
    db: DbOption = None,
) -> None:
    """Browse runs, read transcripts and review them in a web browser."""
    from ..server.access import Access
    from ..server.app import CurrentReader, make_app
    from ..server.server import listen, open_in_browser, serve, url_of

    with ExitStack() as stack:
        reader = stack.enter_context(closing(CurrentReader(lambda: api.Registry.open(root, db))))
        access = Access(host, token, allow_host or (), lambda: reader.get().store)
        listener = stack.enter_context(listen(access.host, port))
        app = make_app(reader.get, access, sql_timeout, writer=None if read_only else reader.get)
        url = url_of(listener)

        def ready() -> None:
            output.line(f"Viewing runs at {url}")
            sys.stdout.flush()
            output.note("Ctrl-C stops it." + (" Readers are asked for a token." if access.has_token else ""))
            if open_browser:
                threading.Thread(target=open_in_browser, args=[url], daemon=True).start()

        raise typer.Exit(128 + serve(app, listener, ready))
