"""Write logs that use Inspect AI's newer features: `python make.py`, in an environment that has Inspect AI.

The model is a server on loopback. The logs in this folder were written by release 0.3.299.
"""

import json
import os
import shutil
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import inspect_ai
from inspect_ai import Task, agent, log, model, scorer, solver, task

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.with_name("inspect_logs")))

from make import add, samples, shorten, style  # noqa: E402

OPTIONS = {"model": "openai/gpt-5", "model_args": {"responses_api": False}, "max_samples": 1, "display": "none"}


def reply_to(request):
    if not request.get("tools"):
        return {"content": "4" if "Sum" in json.dumps(request["messages"]) else "It is 5"}
    turn = sum(message["role"] == "assistant" for message in request["messages"])
    steps = [("add", {"x": 2, "y": 2}), ("submit", {}), ("submit", {"answer": "5"}), ("submit", {"answer": "4"})]
    name, arguments = steps[turn if "Stumble" in json.dumps(request["messages"]) else turn * 3]
    call = {"id": f"c{turn}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"content": "Here goes." if turn % 2 else None, "tool_calls": [call]}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply = reply_to(request) | {"role": "assistant"}
        body = {
            "id": "r",
            "object": "chat.completion",
            "created": 0,
            "model": "gpt-5-2025-08-07",
            "service_tier": request.get("service_tier", "default"),
            "choices": [
                {"index": 0, "message": reply, "finish_reason": "tool_calls" if reply.get("tool_calls") else "stop"}
            ],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
        }
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data := json.dumps(body).encode())))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@task
def sums():
    return Task(samples("Sum", "Total", "Add", "Join"), scorer=scorer.match())


@solver.solver
def ask_again_and_again():
    """Make more calls than Inspect keeps the raw requests of, and then one that its cache answers."""

    async def solve(state, generate):
        for text in "abcdefa":
            await model.get_model().generate(text, cache=True)
        return await generate(state)

    return solve


def evaluate(chosen, directory, **options):
    (result,) = inspect_ai.eval(chosen, log_dir=directory, **OPTIONS | options)
    assert result.status == "success", result.error
    return result


def write_logs(url):
    questions = ("Sum", "Total", "Add", "Join")
    scorers = [scorer.includes(), style()]
    evaluate(Task(samples(*questions), scorer=scorers, headline_metric="style.polite", name="headline"), "headline")

    react = agent.react(tools=[add()], attempts=2)
    evaluate(Task(samples("Add", "Stumble"), solver=react, scorer=scorer.match(), name="react"), "react")

    flex = {"model_args": OPTIONS["model_args"] | {"service_tier": "flex"}, "model_base_url": url}
    evaluate(Task(samples("Sum"), solver=ask_again_and_again(), scorer=scorer.match(), name="flex"), "flex", **flex)

    for number, ids in enumerate((["sum"], ["total", "add", "join"])):
        evaluate(sums(), f"sharded/sums.shards/{number}", sample_id=ids)
    log.merge_eval_log_shards("sharded/sums.eval", sums())

    whole = log.read_eval_log(evaluate(sums(), "invalidated").location)
    os.rename(whole.location, "invalidated/1-valid.eval")
    wrong = [sample.uuid for sample in whole.samples if sample.id in ("add", "join")]
    reason = log.ProvenanceData(author="review", reason="The sandbox was broken.")
    log.write_eval_log(log.invalidate_samples(whole, wrong, reason), "invalidated/2-invalidated.eval")
    time.sleep(1)
    (retry,) = inspect_ai.eval_retry("invalidated/2-invalidated.eval", log_dir="invalidated", display="none")
    os.rename(retry.location, "invalidated/3-retried.eval")


if __name__ == "__main__":
    os.chdir(HERE)
    for old in filter(Path.is_dir, HERE.iterdir()):
        shutil.rmtree(old)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as cache:
        url = f"http://127.0.0.1:{server.server_port}/v1"
        os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="unused", INSPECT_CACHE_DIR=cache)
        write_logs(url)
    for path in HERE.rglob("*.eval"):
        shorten(path)
