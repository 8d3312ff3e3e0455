"""Capture what the frameworks send for the weather agent: `make.py PYTHON NODE_FOLDER [NAME...]`.

PYTHON is an interpreter with the packages that `python_agent.py` names, and NODE_FOLDER has the `node_modules` that
`agent.mjs` names. The model and the collector are both on loopback, and every hosted endpoint is off.
"""

import gzip
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))

from support.dialects import KEY  # noqa: E402
from support.model_server import ModelServer, Raw  # noqa: E402
from support.weather_model import weather_model  # noqa: E402

IN_PYTHON = (
    *("langchain-alone", "langchain-and-openai", "langsmith-langchain", "langsmith-chat", "langsmith-responses"),
    *("logfire-agents-chat", "logfire-agents-responses", "logfire-chat", "logfire-responses"),
)
IN_NODE = ("vercel-5", "vercel-6", "vercel-7", "vercel-7-legacy")
_PATH = re.compile(r"(?<![\w/:.])/(?:[\w.@+-]+/)+(?=[\w.@+-])")
requests = []


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        if "Content-Length" in self.headers:
            body = self.rfile.read(int(self.headers["Content-Length"]))
        else:
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
        if self.path == "/v1/traces":
            requests.append(json.loads(body) if body[:1] == b"{" else MessageToDict(TracesData.FromString(body)))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def anonymous(value):
    """Take this machine's folders and host name out."""
    if isinstance(value, dict) and value.get("key") in ("host.id", "os.version", "process.owner"):
        return value | {"value": {"stringValue": "hidden"}}
    if isinstance(value, dict):
        return {name: anonymous(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(anonymous, value))
    if isinstance(value, str) and not re.fullmatch(r"[\w+/]{11}=|[\w+/]{22}==", value):  # an id in base64
        return re.sub(rf"\b{re.escape(socket.gethostname())}\b", "host", _PATH.sub("", value))
    return value


def answer(request):
    """Answer as OpenAI does: under the model's full name, and with the request's instructions in a response."""
    reply = weather_model()(request | {"model": f"{request['model']}-2024-07-18"})
    text = reply.body if isinstance(reply.body, str) else json.dumps(reply.body)
    echoed = json.dumps({"instructions": request.get("instructions"), "tools": request.get("tools")})[1:-1]
    text = text.replace('"tools": []', echoed)
    return Raw(reply.status, text if isinstance(reply.body, str) else json.loads(text), reply.headers)


def capture(model, python, node_folder, *names):
    collector = HTTPServer(("127.0.0.1", 0), Collector)
    threading.Thread(target=collector.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{collector.server_port}"
    variables = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(HERE.parents[1] / "support"),
        "OPENAI_API_KEY": KEY,
        "OPENAI_BASE_URL": model.url,
        "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
        "OTEL_METRICS_EXPORTER": "none",
        "OTEL_SERVICE_NAME": "weather",
        "LANGSMITH_ENDPOINT": endpoint,
        "LOGFIRE_BASE_URL": endpoint,
        "LOGFIRE_SEND_TO_LOGFIRE": "false",
    }
    for name in names or IN_PYTHON + IN_NODE:
        requests.clear()
        agent = shutil.copy(HERE / ("agent.mjs" if name in IN_NODE else "python_agent.py"), node_folder)
        command = ["node" if name in IN_NODE else python, agent, name]
        subprocess.run(command, env=variables, cwd=node_folder, check=True, timeout=120)
        lines = "".join(f"{json.dumps(anonymous(each))}\n" for each in requests)
        (HERE / f"{name}.jsonl.gz").write_bytes(gzip.compress(lines.encode(), mtime=0))


if __name__ == "__main__":
    with ModelServer(answer) as server:
        capture(server, *sys.argv[1:])
