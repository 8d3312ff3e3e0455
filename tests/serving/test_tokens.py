"""Named tokens: how they are made and revoked, what they own, and that nothing gives them away."""

import logging
import shutil

import pytest

from runreg.cli.server.access import Access
from runreg.layout.login import login
from runreg.registry import InputError, StorageError, backup, delete_runs, doctor, export_runs
from runreg.registry.client import FORMAT_HEADER
from runreg.registry.store import Keyring, create_token, revoke_token

from support import otlp
from support.api import TOKEN, Client, episode, new_tokens, serving
from support.stores import Place
from support.viewer import Viewer

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def team(sqlite_place):
    """A registry, and the clients of two writers and of the server's own token."""
    with sqlite_place.open() as registry, serving(sqlite_place) as own:
        tokens = new_tokens(registry, first="write", second="write")
        yield registry, Client(own.url, tokens["first"]), Client(own.url, tokens["second"]), own


def signed_in(api, headers=None):
    reply = Viewer(api.url).post("/sign-in", token=api.token, headers=headers)
    return reply.headers["Set-Cookie"]


def id_of(path):
    return path.rpartition("/")[2]


@pytest.mark.slow
def test_a_token_is_shown_once_listed_and_revoked(sqlite_place):
    assert sqlite_place.runs("token", "list", "--json").json == []
    assert "no token named ci" in sqlite_place.runs("token", "revoke", "ci", code=2).err
    assert not sqlite_place.root.exists()
    made = sqlite_place.runs("token", "create", "ci", "--role", "write", "--json").json
    plain = sqlite_place.runs("token", "create", "Zoë B", "--role", "read")
    listed = sqlite_place.runs("token", "list", "--json").json
    assert [(token["name"], token["role"]) for token in listed] == [("Zoë B", "read"), ("ci", "write")]
    assert listed[1] == {name: value for name, value in made.items() if name != "token"}
    with serving(sqlite_place, token=None) as server:
        Client(server.url, plain.out.strip()).get("/api/runs")
        Client(server.url, made["token"]).start()
        refusal = sqlite_place.runs("token", "revoke", made["token"], code=2).err
        assert "token's name" in refusal
        sqlite_place.runs("token", "revoke", "ci")
        assert "revoked" in Client(server.url, made["token"]).get("/api/runs", expect=401)["message"]
    assert "ci" not in sqlite_place.runs("token", "list").out
    assert "REVOKED" in sqlite_place.runs("token", "list", "--all").out
    assert made["token"].encode() not in b"".join([refusal.encode(), *sqlite_place.files().values()])


def test_a_name_has_one_token_and_a_new_token_takes_over_its_runs(registry, api):
    _, old = create_token(registry.store, "ci", "write")
    run = Client(api.url, old).start()
    with pytest.raises(InputError, match="already"):
        create_token(registry.store, "ci", "read")
    revoked = revoke_token(registry.store, "ci")
    assert revoke_token(registry.store, "ci") == revoked
    _, new = create_token(registry.store, "ci", "write")
    Client(api.url, old).post(f"{run}/finish", expect=401)
    assert Client(api.url, new).post(f"{run}/finish")["owner"] == "ci"
    assert registry.sql("select owner from runs") == [{"owner": "ci"}]
    for name in ("", " ci", "ci ", "ci\n", "-x", "a\0", "x" * 65, "\ud800"):
        with pytest.raises(InputError, match="name takes"):
            create_token(registry.store, name, "read")


def test_the_first_token_closes_a_running_server_and_nothing_opens_it_again(sqlite_place):
    with sqlite_place.open() as registry, serving(sqlite_place, token=None) as anyone:
        anyone.get("/api/runs")
        with pytest.raises(InputError, match="runs token create"):
            Access("0.0.0.0", store=lambda: registry.store)
        writer = Client(anyone.url, new_tokens(registry, ci="write")["ci"])
        anyone.get("/api/runs", expect=401)
        writer.post(f"{writer.start()}/finish")
        revoke_token(registry.store, "ci")
        anyone.get("/api/runs", expect=401)
        assert Access("0.0.0.0", names=["runs.example"], store=lambda: registry.store).has_token
        with serving(sqlite_place, token=None) as restarted:
            restarted.get("/api/runs", expect=401)
        shutil.rmtree(sqlite_place.root)
        anyone.get("/api/runs", expect=401)


def test_a_finished_run_is_its_owners_and_the_servers_own_token_changes_any(team):
    registry, first, second, own = team
    run = first.start()
    recorded = first.post(f"{run}/episodes", episode(id="one"))["id"]
    still_open = first.post(f"{run}/open-episodes", {"task": "open"})["id"]
    second.post(f"/api/episodes/{still_open}/scores", {"rewards": 1}, expect=403)
    second.post("/api/runs/latest/finish", expect=403)
    first.post(f"{run}/finish")
    for path, body in ((f"{run}/finish", {}), (f"{run}/resume", {}), (f"{run}/episodes", episode(id="one"))):
        assert "belongs to first" in second.post(path, body, expect=403)["message"]
    for action in ("scores", "finish", "append"):
        second.post(f"/api/episodes/{recorded}/{action}", {}, expect=403)
    assert own.post(f"{run}/resume")["owner"] == "first"
    assert own.get(own.start())["owner"] == login()
    assert second.post("/api/runs", {"experiment": "e", "owner": "first"}, expect=400)["field"] == "owner"
    with registry.open_runs.start({"experiment": "from an earlier release"}) as old:
        pass
    assert "has no owner" in first.post(f"/api/runs/{old.id}/resume", expect=403)["message"]


def test_a_label_bears_the_tokens_name_whatever_the_form_says(team):
    registry, first, second, _ = team
    recorded = first.post(f"{first.start()}/episodes", episode())["id"]
    browser, page = Viewer(second.url), f"/episodes/{recorded}"
    headers = {"Cookie": signed_in(second).partition(";")[0], "Origin": second.url}
    text = browser.get(page, headers=headers).text
    assert "You review as second" in text
    assert "Your name" not in text
    browser.post(page, headers=headers, label="cause=luck", reason="It is unclear.", author="first")
    first.post(f"/api{page}/labels", {"labels": {"reward": 0}, "note": "Wrong."})
    assert {label["name"]: label["author"] for label in first.get(f"/api{page}/labels")} == {
        "cause": "second",
        "reward": "first",
    }
    assert registry.sql("select author from exclusions") == [{"author": "second"}]

    reader = Client(first.url, new_tokens(registry, third="read")["third"])
    assert 'id="review"' not in browser.get(page, headers={"Cookie": signed_in(reader).partition(";")[0]}).html
    assert "signed in as second" in browser.get("/sign-in", headers=headers).text
    assert "Max-Age=0" in browser.post("/sign-out", headers=headers).headers["Set-Cookie"]


def test_the_cookie_is_secure_behind_tls_and_is_neither_a_token_nor_stored(team, sqlite_place):
    _, first, _, _ = team
    assert "Secure" not in signed_in(first)
    assert "Secure" in signed_in(first, {"X-Forwarded-Proto": "https"})
    assert "Secure" in signed_in(first, {"Host": "localhost:443", "Origin": "https://localhost"})
    name, _, session = signed_in(first).partition(";")[0].partition("=")
    Client(first.url, session).get("/api/runs", expect=401)
    for (digest,) in sqlite_place.execute("select digest from token_rows"):
        assert digest != session
        Client(first.url, digest).get("/api/runs", expect=401)
        Viewer(first.url).get("/", headers={"Cookie": f"{name}={digest}"}, expect=401)
    Viewer(first.url).get("/", headers={"Cookie": f"{name}={session}", "Authorization": "Basic cHJveHk6cHc="})


def test_an_alias_or_a_deletion_cannot_touch_another_owners_version(team):
    registry, first, second, own = team
    ours, theirs = id_of(first.start()), id_of(second.start())

    def save(client, content, expect=200, **query):
        return client.post("/api/artifacts", content, name="policy", expect=expect, **query)

    def delete(client, ref):
        return client.send("DELETE", f"/api/artifacts/{ref}?force=true")[0]

    save(first, b"1", run=ours, alias="best")
    save(second, b"2", 403, run=theirs, alias="best")
    save(second, b"2", run=theirs)
    save(second, b"3", alias="shared")
    assert "of first" in second.post("/api/artifacts/policy:v2/aliases", {"alias": "best"}, expect=403)["message"]
    second.post("/api/artifacts/policy:v1/aliases", {"alias": "best", "remove": True}, expect=403)
    first.post("/api/artifacts/policy:v1/aliases", {"alias": "shared"})
    own.post("/api/artifacts/policy:v2/aliases", {"alias": "best"})
    assert [version.aliases for version in registry.list_artifacts()] == [["shared"], ["best"], []]

    second.post(f"/api/runs/{theirs}/uses", {"ref": "policy:v1"})
    assert [delete(first, "policy:v1"), delete(second, "policy:v1"), delete(second, "policy:v3")] == [403] * 3
    assert [delete(second, "policy:v2"), delete(own, "policy:v3")] == [200] * 2
    second.post(f"/api/runs/{theirs}/finish")
    delete_runs(registry, theirs)
    assert delete(first, "policy:v1") == 200


@pytest.mark.slow
def test_each_owners_spans_make_runs_of_their_own_also_across_a_restart(place, registry):
    tokens = new_tokens(registry, first="write", second="write")

    def send(server, who, spans, expect=200):
        return Client(server.url, tokens[who]).post("/v1/traces", otlp.request(spans), headers=JSON, expect=expect)

    *calls, root = otlp.episode(3)
    with serving(place) as server:
        send(server, "first", [*otlp.episode(1), *calls])
        send(server, "second", otlp.episode(2))
        for run in registry.list_runs():
            server.post(f"/api/runs/{run['id']}/finish")
    with serving(place) as server:
        send(server, "second", [root], 403)
        answer = send(server, "second", [otlp.span(9, 1, trace=1), *otlp.episode(4)])
        assert answer["partialSuccess"]["rejectedSpans"] == "1"
        server.post("/v1/traces", otlp.request([root]), headers=JSON)  # the server's own token may add to any trace
    rows = registry.sql("select owner, e.id from episodes e join runs r on r.id = e.run_id order by e.id")
    assert [(row["owner"], int(row["id"][:32], 16)) for row in rows] == [
        ("first", 1),
        ("second", 2),
        ("first", 3),
        ("second", 4),
    ]


def test_a_token_that_a_client_records_by_mistake_is_stored_nowhere(team, sqlite_place, tmp_path):
    registry, first, _, _ = team
    said = [{"role": "user", "content": f"RUNS_TOKEN={first.token}"}]
    run = first.start(config={"command": f"harness {first.token}"})
    recorded = first.post(f"{run}/episodes", {"task": "t", "traces": [{"messages": said}]})["id"]
    first.post(f"/api/episodes/{recorded}/scores", {"result": {"log": first.token}})
    first.post(f"/api/episodes/{recorded}/labels", {"labels": {"seen": first.token}, "note": first.token})
    assert first.post(f"/api/episodes/{recorded}/labels", {"note": "Alone."}, expect=400)["field"] == "note"
    first.post(f"{run}/blobs", first.token.encode(), name="env.txt")
    first.post("/v1/traces", otlp.request(otlp.episode(task=f"say {first.token}")), headers=JSON)
    first.post(f"{run}/finish", {"status": "failed", "error": f"{first.token} was refused"})
    assert "RUNS_TOKEN=[redacted" in registry.get_episode(recorded).traces[0].messages[0].text
    assert first.token not in first.get(f"/api/runs/{first.token}", expect=404)["message"]
    export_runs(registry, [id_of(run)], tmp_path / "all.jsonl", format="jsonl")
    everything = b"".join([(tmp_path / "all.jsonl").read_bytes(), *sqlite_place.files().values()])
    assert first.token.encode() not in everything


def test_a_backup_keeps_the_tokens_and_a_rebuild_says_that_they_are_lost(place, tmp_path):
    with place.open() as registry:
        token = new_tokens(registry, ci="write")["ci"]
        backup(registry, tmp_path / "copy")
    copy = Place(tmp_path / "copy")
    with serving(copy, token=None) as server:
        server.get("/api/runs", expect=401)
        Client(server.url, token).get("/api/runs")
    (copy.root / ".runreg/registry.db").unlink()
    assert any("Tokens" in note and "lost" in note for note in doctor(copy.root, rebuild=True).notes)
    with copy.open() as rebuilt:
        assert not Keyring(rebuilt.store)


def test_a_backup_is_never_opened_with_the_live_database(place, tmp_path):
    with place.open() as registry:
        new_tokens(registry, ci="write")
        backup(registry, tmp_path / "copy")
    with pytest.raises(InputError, match="Unset --db and RUNS_DATABASE_URL"):
        Place(tmp_path / "copy", place.db or str(place.root / ".runreg/registry.db")).open()


def test_a_store_that_cannot_be_read_lets_nobody_in_and_tells_only_the_log_why(team, monkeypatch, caplog):
    _, first, _, _ = team
    anyone = Client(first.url, None)
    assert anyone.get("/api/health") == {"status": "ok"}

    def fail(_):
        raise StorageError(f"Could not read db.internal with {TOKEN}.")

    monkeypatch.setattr("runreg.registry.store.ReadOnlyStore.read", fail)
    with caplog.at_level(logging.WARNING, "runreg"):
        for client, path in ((anyone, "/api/health"), (anyone, "/api/runs"), (first, "/api/runs")):
            assert "db.internal" not in client.get(path, expect=503)["message"]
    assert caplog.text.count("db.internal") == 3
    assert TOKEN not in caplog.text


def test_a_client_of_another_format_is_told_which_side_must_upgrade(local):
    for stated, side in (("2", "the client"), ("99", "the server")):
        refused = local.post("/api/runs", {"experiment": "e"}, headers={FORMAT_HEADER: stated}, expect=426)
        assert f"Upgrade runreg on {side}" in refused["message"]
    assert Viewer(local.url).get("/api/runs", expect=401).headers[FORMAT_HEADER].isdecimal()
    assert local.get("/api/runs")["items"] == []
