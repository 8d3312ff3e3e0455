"""Episodes that are recorded step by step over HTTP."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from runreg.registry import doctor

from support.api import episode, serving
from support.stores import GREETING, assert_one_identity
from support.viewer import image, png


def opened(api, run, task="t", **fields):
    return f"/api/episodes/{api.post(f'{run}/open-episodes', {'task': task} | fields)['id']}"


def said(text, **fields):
    return {"messages": [{"role": "user", "content": text}]} | fields


def texts(episode):
    return [message.text for trace in episode.traces for message in trace.messages]


def test_steps_are_kept_as_they_come_and_commit_as_one_episode(place, registry, api):
    run = api.start(model="m")
    path, shot = opened(api, run, info={"site": "shop"}), api.post(f"{run}/blobs", png(2), name="1.png")
    call = {"usage": {"prompt_tokens": 9, "completion_tokens": 2}}
    steps = [
        {"artifacts": [shot]},
        said([image(png(60))], tools=[{"name": "click"}]),
        {"call": {"error": "Overloaded."}},
        {"messages": GREETING, "call": call},
        said("Judge it.", trace=1, agent={"name": "judge", "trainable": False}),
        {"rewards": {"correct": 1}},
    ]
    assert [api.post(f"{path}/append", step)["position"] for step in steps] == [0, 0, 1, 1, 0, 3]
    assert api.post(f"{path}/scores", {"metrics": {"clicks": 2}})["metrics"] == {"clicks": 2}
    api.post(f"{path}/scores", {"metrics": {"clicks": 3}}, expect=409)
    assert registry.sql("select task_id, messages from open_episodes") == [{"task_id": "t", "messages": 4}]
    assert (api.get(run)["episodes"], api.get(path).get("status"), api.get(path)["metrics"]) == (0, None, {"clicks": 2})

    receipt = api.post(f"{path}/finish", {"rewards": {"bonus": 0.5}, "result": "Found."})
    assert (receipt["status"], receipt["reward"], receipt["rollout"]) == ("ok", 1.5, 0)
    assert api.post(f"{run}/finish")["input_tokens"] == 9
    (stored,) = assert_one_identity(registry, "latest")
    assert (stored.info, stored.result, len(stored.artifacts)) == ({"site": "shop"}, "Found.", 2)
    assert [(trace.agent.name, len(trace.messages)) for trace in stored.traces] == [("agent", 3), ("judge", 1)]
    assert [call.message for call in stored.traces[0].calls] == [None, 2]
    assert registry.sql("select id from open_episodes") == doctor(place.root, place.db).findings == []


def test_a_steps_reward_is_the_total_of_the_earlier_rewards_and_not_another(api):
    path = opened(api, api.start(model="m"))
    api.post(f"{path}/append", said("Go.", rewards={"correct": {"score": 1, "weight": 0.5}}))
    api.post(f"{path}/append", {"reward": 1}, expect=400)
    api.post(f"{path}/append", {"reward": 0.5})
    assert api.post(f"{path}/finish")["reward"] == 0.5


def test_a_late_score_or_a_label_that_nests_too_deeply_is_refused(api):
    path, deep = opened(api, api.start(model="m")), json.loads("[" * 700 + "]" * 700)
    api.post(f"{path}/finish")
    assert api.post(f"{path}/scores", {"result": deep}, expect=400)["field"] == "result"
    api.post(f"{path}/labels", {"labels": {"cause": deep}}, expect=400)


def test_a_step_that_is_sent_again_is_added_once_and_other_content_is_a_conflict(registry, api):
    run = api.start()
    path = opened(api, run, id="one")
    with ThreadPoolExecutor(8) as threads:
        steps = [said(key, key=key) for key in "abcd" * 4]
        positions = list(threads.map(lambda step: api.post(f"{path}/append", step)["position"], steps))
    assert (sorted(positions[:4]), positions) == ([0, 1, 2, 3], positions[:4] * 4)
    assert api.post(f"{path}/append", said("other", key="a"), expect=409)["field"] == "key"

    assert opened(api, run, id="one") == path
    api.post(f"{run}/open-episodes", {"id": "one", "task": "other"}, expect=409)
    api.post(f"{api.start()}/open-episodes", {"id": "one", "task": "t"}, expect=409)
    api.post(f"{run}/episodes", episode(id="one"), expect=409)

    ending = {"rewards": 1, "error": "Timed out."}
    assert api.post(f"{path}/finish", ending) == api.post(f"{path}/finish", ending)
    for other in ({"rewards": 1}, ending | {"rewards": 0}, ending | {"metrics": {"new": 1}}):
        api.post(f"{path}/finish", other, expect=409)
    assert "has ended" in api.post(f"{path}/append", said("late"), expect=409)["message"]
    api.post(f"{run}/open-episodes", {"id": "one", "task": "t"}, expect=409)
    assert [texts(registry.get_episode("one"))[position] for position in positions[:4]] == [*"abcd"]
    assert len(texts(registry.get_episode("one"))) == 4


def test_a_bad_step_names_its_field_and_leaves_the_episode_as_it_was(local):
    run = local.start(model="m")
    for body, field in (
        ({"task": "t", "model": "other"}, "model"),
        ({"id": "a\0"}, "id"),
        ({"id": 4}, "id"),
        ([], None),
    ):
        assert local.post(f"{run}/open-episodes", body, expect=400)["field"] == field
    path = opened(local, run)
    local.post(f"{path}/append", said("first"))
    before = local.get(path)
    faults = {
        "messages.0.role": {"messages": [{}], "key": "k"},
        "messages.0.parent": {"messages": [{"role": "user", "parent": 1}], "key": "k"},
        "mesages": {"mesages": []},
        "messages": {"messages": "text"},
        "trace": said("a", trace=2),
        "id": said("a", id="mine"),
        "call.seconds": said("a", call={"seconds": "long"}),
        "artifacts": said("a", artifacts=[{"name": "a", "sha256": "0" * 64, "bytes": 1}]),
    }
    assert [local.post(f"{path}/append", body, expect=400)["field"] for body in faults.values()] == list(faults)
    assert local.post(f"{path}/finish", {"error": 4}, expect=400)["field"] == "error"
    for route in ("append", "finish"):
        local.post(f"/api/episodes/none/{route}", {}, expect=404)
    assert local.get(path) == before
    assert local.post(f"{path}/append", said("second", key="k"))["position"] == 1
    assert local.post(f"{run}/finish")["episodes"] == 1


def test_a_resume_records_open_episodes_as_crashed_and_says_what_is_done(registry, api):
    run = api.start()
    api.post(f"{run}/episodes", episode("a"))
    path = opened(api, run, "b", id="cut", rollout=0)
    api.post(f"{path}/append", said("So far."))

    assert api.post(f"{run}/resume")["errors"] == 1
    assert (registry.get_episode("cut").error.type, texts(registry.get_episode("cut"))) == ("crashed", ["So far."])
    assert "crashed" in api.post(f"{path}/finish", expect=409)["message"]
    assert api.get(f"{run}/recorded") == [["a", 0]]
    assert api.post(f"{opened(api, run, 'b', rollout=0)}/finish")["supersedes"] == "cut"
    assert api.get(f"{run}/recorded") == [["a", 0], ["b", 0]]


def test_a_silent_clients_open_episode_is_recorded_as_crashed(sqlite_place):
    with serving(sqlite_place, idle_seconds=1) as api:
        path = opened(api, run := api.start(), traces=[said("So far.")])
        while api.get(run)["status"] == "running":
            time.sleep(0.05)
        assert (api.get(path)["error"]["type"], len(api.get(path)["traces"][0]["messages"])) == ("crashed", 1)


def test_a_step_that_races_the_runs_finish_is_kept_if_it_was_acknowledged(registry, api):
    path = opened(api, run := api.start(), id="cut")
    requests = [(f"{path}/append", said(str(number))) for number in range(24)]
    with ThreadPoolExecutor(8) as threads:
        sent = [*requests[:12], (f"{run}/finish", None), *requests[12:]]
        statuses = [status for status, _ in threads.map(lambda request: api.send("POST", *request), sent)]
    assert (statuses.pop(12), set(statuses) - {200, 409}) == (200, set())
    stored = registry.get_episode("cut")
    assert sorted(map(int, texts(stored))) == [number for number, status in enumerate(statuses) if status == 200]
    assert stored.error.type == "Unfinished"
