"""Recording and reading over HTTP."""

import math
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from runreg.registry import doctor
from runreg.registry.remote import holding

from support.api import episode, serving
from support.stores import GREETING, assert_one_identity
from support.viewer import Viewer, png
from support.waiting import wait_until


def test_a_run_is_recorded_as_python_would_record_it(place, registry, api):
    given = {"model": "m", "env": "web", "tags": ["pr=12"], "config": {"api_key": "hunter2hunter2", "seed": 1}}
    run = api.post("/api/runs", {"experiment": "agent", "git_commit": "abc"} | given)
    path = f"/api/runs/{run['id']}"
    assert (run["status"], run["tags"], run["git_commit"]) == ("running", {"pr": "12"}, "abc")
    assert "hunter2" not in str(run)

    shot = api.post(f"{path}/blobs", png(3), name="shots/1.png")
    one = api.post(f"{path}/episodes", episode("a", artifacts=[shot]))
    assert registry.read_artifact(one["id"], "shots/1.png") == png(3)
    assert shot["media_type"] == "image/png"
    many = api.post(f"{path}/episodes", [episode("a", 0), episode("b", error="It broke.")])
    assert [(item["task_id"], item["rollout"], item["status"]) for item in many] == [("a", 1, "ok"), ("b", 0, "error")]
    assert api.post(f"{path}/episodes", []) == []

    scored = api.post(f"/api/episodes/{one['id']}/scores", {"rewards": {"style": {"score": 1, "weight": 0.5}}})
    assert scored["reward"] == 1.5
    api.post(f"/api/episodes/{one['id']}/scores", {"rewards": {"style": 0}}, expect=409)

    finished = api.post(f"{path}/finish")
    assert (finished["status"], finished["episodes"], finished["mean_reward"]) == ("completed", 3, 0.75)
    assert finished == api.get(path) == registry.get_run(run["id"]).to_dict()
    stored = assert_one_identity(registry, run["id"])
    assert api.get(f"{path}/episodes") == {"items": [item.to_dict() for item in stored], "next": None}
    assert api.get(f"/api/episodes/{one['id']}") == scored == stored[0].to_dict()
    assert doctor(place.root, place.db).findings == []
    assert Viewer(api.url).get("/", headers={"Authorization": f"Bearer {api.token}"}).listed("run") == [run["id"]]


def test_values_arrive_as_they_were_sent(registry, api):
    info = {"text": "é\0\ud800 \u2028", "large": 2**70, "nan": {"$float": "NaN"}, "raw": {"$bytes": "AAE="}}
    saved = api.post(f"{api.start()}/episodes", episode(info=info))
    assert api.get(f"/api/episodes/{saved['id']}")["info"] == info
    stored = registry.get_episode(saved["id"]).info
    assert (math.isnan(stored["nan"]), stored["raw"]) == (True, b"\0\1")


def test_the_same_ids_record_nothing_twice_and_other_content_is_a_conflict(registry, api):
    run = api.start()
    batch = [episode(id="one"), episode(id="two"), {"id": "three", "task": "t", "messages": GREETING, "reward": 1}]
    first = api.post(f"{run}/episodes", batch)
    assert [item["id"] for item in first] == ["one", "two", "three"]
    api.post("/api/episodes/one/scores", {"metrics": {"late": 1}})
    assert api.post(f"{run}/episodes", batch) == first
    assert api.post(f"{run}/episodes", [batch[1], episode(id="four")])[0] == first[1]

    for other in (episode(reward=0), episode("other"), episode(info={"a": 1}), episode(rollout=7)):
        refused = api.post(f"{run}/episodes", [episode(id="five"), other | {"id": "one"}], expect=409)
        assert "recorded as one" in refused["message"]
    api.post(f"{api.start()}/episodes", batch, expect=409)

    api.post(f"{run}/finish")
    assert api.post(f"{run}/episodes", batch) == first
    assert "is completed" in api.post(f"{run}/episodes", [batch[0], episode(id="five")], expect=409)["message"]
    assert [item.id for item in assert_one_identity(registry, run.rpartition("/")[2])] == [
        "one",
        "two",
        "three",
        "four",
    ]


def test_of_requests_that_race_with_one_id_one_is_recorded(place, registry, api):
    run = api.start()

    def send(ids, reward):
        return api.send("POST", f"{run}/episodes", [episode(id=name, reward=reward) for name in ids])

    with ThreadPoolExecutor(8) as threads:
        for number in range(5):
            ids, rewards = [f"{number}-a", f"{number}-b"], [0, 1] * 4
            answers = list(threads.map(send, [ids] * 8, rewards))
            kept = registry.get_episode(ids[0]).reward
            assert [status for status, _ in answers] == [200 if reward == kept else 409 for reward in rewards]
            assert len({str(answer) for status, answer in answers if status == 200}) == 1
    api.post(f"{run}/finish")
    assert [item.rollout for item in assert_one_identity(registry, "latest")] == list(range(10))
    assert doctor(place.root, place.db).findings == []


def test_an_episode_that_races_the_finish_is_recorded_or_refused(registry, api):
    run = api.start()
    requests = [(f"{run}/episodes", episode(id=f"e{number}")) for number in range(24)]
    requests.insert(12, (f"{run}/finish", None))
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda request: api.send("POST", *request), requests))
    assert answers.pop(12)[0] == 200
    assert {status for status, _ in answers} <= {200, 409}
    acknowledged = {answer["id"] for status, answer in answers if status == 200}
    assert {item.id for item in assert_one_identity(registry, "latest")} == acknowledged


def test_a_finish_may_be_sent_again_but_not_changed(local):
    run, ending = local.start(), {"status": "failed", "error": "No browser."}
    assert local.post(f"{run}/finish", ending) == local.post(f"{run}/finish", ending)
    assert "is failed (No browser)" in local.post(f"{run}/finish", expect=409)["message"]


def test_a_silent_clients_run_is_closed_and_can_be_resumed(sqlite_place, monkeypatch):
    now = 0.0
    monkeypatch.setattr(holding, "time", SimpleNamespace(monotonic=lambda: now))
    with serving(sqlite_place, idle_seconds=1) as api:
        talking, silent = api.start(), api.start()
        api.post(f"{talking}/heartbeat")
        api.post(f"{silent}/episodes", episode("a"))
        now = 0.75
        api.post(f"{talking}/heartbeat")
        assert api.get(silent)["status"] == "running"  # reading is no sign of life
        now = 1.5
        wait_until(lambda: api.get(silent)["status"] != "running")
        assert api.post(f"{talking}/finish")["status"] == "completed"
        closed = api.get(silent)
        assert (closed["status"], closed["error"]) == ("interrupted", "Its client was silent for 1 s.")
        assert "Resume it" in api.post(f"{silent}/episodes", episode("b"), expect=409)["message"]

        assert api.post(f"{silent}/resume")["status"] == "running"
        api.post(f"{silent}/episodes", episode("b"))
        finished = api.post(f"{silent}/finish")
        assert (finished["status"], finished["error"], finished["episodes"]) == ("completed", None, 2)


def test_a_run_that_another_process_records_is_left_alone(registry, api):
    with registry.start_run("python") as run:
        for route, body in (("episodes", episode()), ("finish", None), ("resume", None)):
            api.post(f"/api/runs/{run.id}/{route}", body, expect=409)
        run.record(episode())


def test_a_store_that_is_deleted_under_the_server_takes_no_more_episodes_of_its_runs(sqlite_place, local):
    old = local.start()
    shutil.rmtree(sqlite_place.root)
    local.post(f"{old}/episodes", episode(), expect=404)
    saved = local.post(f"{local.start()}/episodes", episode())
    with sqlite_place.open() as registry:
        assert registry.get_episode(saved["id"]).reward == 1


def test_pages_neither_skip_nor_repeat_while_more_is_recorded(api, monkeypatch):
    def read(path, between=lambda: None, **query):
        page = api.get(path, **query)
        between()
        ids = [item["id"] for item in page["items"]]
        return [ids, *(read(path, between, **query | {"after": page["next"]}) if page["next"] else ())]

    assert api.get("/api/runs") == {"items": [], "next": None}
    runs = [api.start(tags={"odd": number % 2}).rpartition("/")[2] for number in range(4)][::-1]
    assert read("/api/runs", api.start, limit=2) == [runs[:2], runs[2:]]
    assert read("/api/runs", limit=1, tag="odd=1", status="running", since="1h") == [[runs[0]], [runs[2]]]

    path = f"/api/runs/{runs[0]}/episodes"
    api.post(path, [episode(id=name) for name in "abcde"])
    assert read(path, lambda: api.post(path, episode(id="f", rollout=0)), limit=2) == [[*"ab"], [*"cd"], [*"ef"]]
    assert (read(path), read(path, history=True)) == ([[*"bcdef"]], [[*"abcdef"]])
    monkeypatch.setattr("runreg.cli.server.api.PAGE_BYTES", 1)
    assert read(path) == [[name] for name in "bcdef"]
