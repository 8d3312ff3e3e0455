"""A real Ray cluster that reaches no other host: by its settings, and where possible by a network namespace."""

import functools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import PROJECT
from .model_server import ModelServer
from .stores import finish

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@functools.cache
def only_loopback():
    """What goes before a command to give it a network of its own. Empty where that is not allowed."""
    prefix = ["unshare", "--map-root-user", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]
    works = shutil.which("unshare") and not subprocess.run([*prefix, "true"], capture_output=True).returncode
    return prefix if works else []


@dataclass
class Cluster:
    address: str
    head: int
    raylets: list
    home: Path
    """Holds Ray's logs, and `packages`, which is first on the nodes' path."""
    server: ModelServer
    inside: list

    def start(self, place, *arguments, env=()):
        """Start `runs ARGUMENTS` on the head's machine."""
        command = [*self.inside, sys.executable, "-m", "runreg.cli", *map(str, arguments)]
        variables = place.variables | QUIET | {"HOME": str(self.home), "OPENAI_BASE_URL": self.server.url} | dict(env)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=variables, text=True, start_new_session=True, **pipes)

    def runs(self, place, *arguments, code=0, env=()):
        return finish(self.start(place, *arguments, env=env), code)


@contextmanager
def two_nodes(**variables):
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp")))  # short, for sockets
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        (home / "packages").mkdir()
        own = {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(home / "packages")}
        own["RAY_TMPDIR"] = str(home)
        ours, theirs = socket.socketpair()
        with theirs:
            command = [*only_loopback(), sys.executable, PROJECT / "tests/cluster/nodes.py", str(theirs.fileno())]
            process = subprocess.Popen(
                command, env=own | QUIET | variables, cwd=home, pass_fds=[theirs.fileno()], start_new_session=True
            )
        stack.callback(process.wait, 60)
        stack.enter_context(ours).settimeout(120)
        facts, (listener,), *_ = socket.recv_fds(ours, 4096, 1)
        server = ModelServer()
        server.socket.close()
        server.socket = socket.socket(fileno=listener)
        server.url = f"http://127.0.0.1:{server.socket.getsockname()[1]}/v1"
        enter = ["nsenter", f"--target={process.pid}", "--user", "--net", "--preserve-credentials"]
        inside = enter if only_loopback() else []
        yield Cluster(**json.loads(facts), home=home, server=stack.enter_context(server), inside=inside)
