import json
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from runreg.registry import ConflictError, InputError, MirrorError, NotFoundError, Registry
from runreg.registry.braintrust.link import link_braintrust
from runreg.registry.braintrust.transport import BraintrustError

from support.braintrust_server import Raw
from support.stores import assert_one_identity, scored

APP = "http://127.0.0.1:9/app/Acme%20Labs"
ID = "239822fe-f384-4201-a46a-5b6a40cdb253"
SUMMARY = {
    "project_name": "web",
    "project_id": "0b1f6a52-1a0c-4a53-9a55-0c5c0f1e9d11",
    "experiment_id": ID,
    "experiment_name": "agent-5c1e09ab",
    "project_url": f"{APP}/p/web",
    "experiment_url": f"{APP}/p/web/experiments/agent-5c1e09ab",
}
JS_SUMMARY = {
    "projectName": "web",
    "projectId": SUMMARY["project_id"],
    "experimentId": ID,
    "experimentName": "agent-5c1e09ab",
    "projectUrl": SUMMARY["project_url"],
    "experimentUrl": SUMMARY["experiment_url"],
    "scores": {},
}


def file_of(run):
    return json.loads((run.path / "experiment.json").read_text())


def test_a_link_is_in_the_registry_and_in_a_file_with_stagehands_keys(braintrust, registry, make_run):
    run = make_run(registry, provider="openai", environment="LOCAL")
    experiment = braintrust.add_experiment("web", "nightly")

    link_braintrust(registry, run.id, id=experiment["id"].upper())

    url = f"{APP}/p/web/experiments/nightly"
    assert (
        file_of(run).items()
        >= {
            "experiment": "agent",
            "model": "openai/gpt-4.1-mini",
            "provider": "openai",
            "environment": "LOCAL",
            "braintrustExperiment": "nightly",
            "braintrustExperimentId": experiment["id"],
            "braintrustExperimentUrl": url,
            "braintrustProject": "web",
            "braintrustProjectUrl": f"{APP}/p/web",
            "requestedExperimentName": "agent",
            "verified": True,
        }.items()
    )
    assert registry.sql("select braintrust_id as id, braintrust_url as url from runs") == [
        {"id": experiment["id"], "url": url}
    ]
    assert {request.method for request in braintrust.requests} == {"GET"}
    assert_one_identity(registry, run.id)


@pytest.mark.parametrize(
    "path",
    [
        "p/a%2Fb%20%C3%A9/experiments/v1%2F(50%25)+x?c=base&r=1#top",
        "p/a%2Fb%20%C3%A9/experiments/v1%2F%2850%25%29%2Bx/",
        "object?object_type=experiment&object_id={id}&id=row",
    ],
)
def test_a_url_names_the_experiment_and_its_host_is_never_contacted(braintrust, other_host, local, make_run, path):
    braintrust.add_experiment("a/b é", "v1/(50%)+x", org_name="Other")
    experiment = braintrust.add_experiment("a/b é", "v1/(50%)+x")
    url = f"{other_host.url}/app/Acme%20Labs/{path.format(**experiment)}"

    linked = link_braintrust(local, make_run(local).id, url=url).run

    assert linked.braintrust_id == experiment["id"]
    assert linked.braintrust_url == f"{APP}/p/a%2Fb%20%C3%A9/experiments/v1%2F%2850%25%29%2Bx"
    assert other_host.requests == []


def test_a_name_is_exact_and_within_its_project(braintrust, local, make_run):
    experiment = braintrust.add_experiment("web", "agent")
    braintrust.add_experiment("web", "agent")
    braintrust.add_experiment("other", "agent")
    assert link_braintrust(local, make_run(local).id, project="web", name="agent").run.braintrust_id == experiment["id"]


@pytest.mark.parametrize("key", ["runreg_run_id", "run_id", "runId"])
def test_the_run_id_in_metadata_wins_over_the_name_on_any_page(braintrust, local, make_run, key):
    run = make_run(local)
    marked = braintrust.add_experiment("web", "renamed", metadata={key: run.id})
    for number in range(7):
        braintrust.add_experiment("web", f"later-{number}", metadata={"parent_run_id": run.id})
    braintrust.add_experiment("web", "agent")

    for project in ("web", None):
        assert link_braintrust(local, run.id, project=project, force=True).run.braintrust_id == marked["id"]


def test_the_runs_name_is_found_with_a_suffix_but_not_where_another_run_has_it(
    braintrust, local, make_run, monkeypatch
):
    braintrust.add_experiment("web", "agent", metadata={"runreg_run_id": make_run(local).id})
    suffixed = braintrust.add_experiment("web", "agent")
    for project, name in [("web", "agent-v2"), ("web", "agents"), ("web", "my-agent"), ("other", "agent")]:
        braintrust.add_experiment(project, name)
    run = make_run(local)

    with pytest.raises(NotFoundError, match="--project or set BRAINTRUST_PROJECT"):
        link_braintrust(local, run.id)
    assert link_braintrust(local, make_run(local).id, project="web").run.braintrust_id == suffixed["id"]
    monkeypatch.setenv("BRAINTRUST_PROJECT", "web")
    assert link_braintrust(local, run.id).run.braintrust_id == suffixed["id"]


def test_several_that_fit_are_listed_and_none_is_linked_whatever_their_times(braintrust, local, make_run):
    run = make_run(local)
    times = ("2020-01-01T00:00:00Z", local.get_run(run.id).started_at.isoformat())
    both = [braintrust.add_experiment("web", "agent", created=time) for time in times]

    with pytest.raises(InputError, match="none was linked") as caught:
        link_braintrust(local, run.id, project="web")

    assert all(f"{experiment['id']}  {experiment['name']}" in str(caught.value) for experiment in both)
    assert local.get_run(run.id).braintrust is None
    assert not (run.path / "experiment.json").exists()


def test_a_run_with_no_episodes_gets_no_file(braintrust, local, make_run):
    run = make_run(local, episodes=0)
    linked = link_braintrust(local, run.id, id=braintrust.add_experiment("web", "agent")["id"])
    assert linked.run.braintrust.verified
    assert linked.file is None
    assert not (run.path / "experiment.json").exists()


def test_linking_again_changes_nothing(braintrust, local, make_run):
    run, experiment = make_run(local), braintrust.add_experiment("web", "agent")
    first = link_braintrust(local, run.id, project="web")
    braintrust.add_experiment("web", "agent")  # a search would find two now

    def written():
        return [(path.stat().st_ino, path.stat().st_mtime_ns) for path in sorted(run.path.glob("*.json"))]

    before = written()
    for again in ({}, {"project": "web"}, {"id": experiment["id"]}, {"id": experiment["id"], "offline": True}):
        linked = link_braintrust(local, run.id, **again)
        assert (linked.run, linked.changed, written()) == (first.run, False, before)


def test_linking_again_restores_a_lost_file_and_follows_a_rename(braintrust, local, make_run):
    run, experiment = make_run(local), braintrust.add_experiment("web", "agent")
    link_braintrust(local, run.id, project="web").file.unlink()
    assert link_braintrust(local, run.id).file.exists()
    experiment["name"] = "baseline"
    link_braintrust(local, run.id)
    assert file_of(run)["braintrustExperimentUrl"].endswith("/baseline")


def test_another_experiment_needs_force(braintrust, local, make_run):
    run = make_run(local)
    first, second = (braintrust.add_experiment("web", name)["id"] for name in "ab")
    link_braintrust(local, run.id, id=first)

    with pytest.raises(ConflictError, match="--force"):
        link_braintrust(local, run.id, id=second, backlink=True)
    assert file_of(run)["braintrustExperimentId"] == first
    assert "metadata" not in braintrust.experiments[1]
    link_braintrust(local, run.id, id=second, force=True)
    assert file_of(run)["braintrustExperimentId"] == second


def test_of_links_that_race_one_wins(registry, make_run):
    run = make_run(registry)

    def link(_):
        try:
            return link_braintrust(registry, run.id, id=str(uuid.uuid4()), offline=True).run.braintrust_id
        except ConflictError:
            return None

    with ThreadPoolExecutor(4) as pool:
        winners = list(filter(None, pool.map(link, range(4))))
    assert winners == [file_of(run)["braintrustExperimentId"]] == [registry.get_run(run.id).braintrust_id]


def test_offline_records_what_is_given_as_unverified_until_it_is_checked(braintrust, local, make_run, monkeypatch):
    run = make_run(local)
    braintrust.add_experiment("web", "a b", org_name="Other")
    experiment = braintrust.add_experiment("web", "a b")
    with monkeypatch.context() as keyless:
        keyless.delenv("BRAINTRUST_API_KEY")
        url = f"{APP}/p/web/experiments/a%20b?c=base".replace("//", "//user:hunter22@")
        link_braintrust(local, run.id, url=url, offline=True)

    assert braintrust.requests == []
    assert (
        file_of(run).items()
        >= {
            "braintrustExperiment": "a b",
            "braintrustExperimentId": None,
            "braintrustExperimentUrl": f"{APP}/p/web/experiments/a%20b",
            "braintrustProject": "web",
            "verified": False,
        }.items()
    )
    link_braintrust(local, run.id)
    assert (file_of(run)["braintrustExperimentId"], file_of(run)["verified"]) == (experiment["id"], True)


def test_a_backlink_adds_the_run_id_and_takes_no_other_runs_place(braintrust, local, make_run):
    experiment = braintrust.add_experiment("web", "nightly", metadata={"owner": "evals"})
    run, other = make_run(local), make_run(local)

    for _ in range(2):
        link_braintrust(local, run.id, id=experiment["id"], backlink=True)
    with pytest.raises(ConflictError, match=run.id):
        link_braintrust(local, other.id, id=experiment["id"], backlink=True)

    assert experiment["metadata"] == {"owner": "evals", "runreg_run_id": run.id}
    assert [request.method for request in braintrust.requests].count("PATCH") == 1
    assert local.get_run(other.id).braintrust is None


def test_a_refused_backlink_is_an_error_that_keeps_the_link(braintrust, local, make_run):
    run, experiment = make_run(local), braintrust.add_experiment("web", "agent")
    braintrust.fault = lambda request: request.method == "PATCH" and Raw(403, "read only")
    with pytest.raises(BraintrustError, match="is linked, but the experiment does not link back"):
        link_braintrust(local, run.id, project="web", backlink=True)
    assert local.get_run(run.id).braintrust_id == experiment["id"]


@pytest.mark.parametrize(
    ("given", "kind", "words"),
    [
        ({"id": "agent"}, InputError, "UUID"),
        ({"id": " "}, InputError, "--id is empty"),
        ({"id": ID}, BraintrustError, "missing, or this key may not see it"),
        ({"url": "braintrust.example/app"}, InputError, "https://"),
        ({"url": f"{APP}/p/web/datasets/d"}, InputError, "not an experiment's"),
        ({"url": f"{APP}/p/web/experiments/agent", "project": "other"}, InputError, "cannot be both"),
        ({"name": "agent"}, InputError, "needs --project"),
        ({"project": "wbe"}, NotFoundError, "no project 'wbe'"),
        ({"project": "web", "name": "agnet"}, NotFoundError, "no experiment 'agnet'"),
        ({"project": "web", "offline": True}, InputError, "--offline needs"),
        ({"id": ID, "offline": True, "backlink": True}, InputError, "cannot go with --offline"),
    ],
)
def test_bad_arguments_are_explained_and_link_nothing(braintrust, local, make_run, given, kind, words):
    run = make_run(local)
    braintrust.add_experiment("web", "agent")
    with pytest.raises(kind, match=words):
        link_braintrust(local, run.id, **given)
    assert local.get_run(run.id).braintrust is None


def test_an_id_and_a_url_of_different_experiments_are_refused(braintrust, local, make_run):
    first, second = (braintrust.add_experiment("web", name) for name in "ab")
    with pytest.raises(InputError, match="cannot be both 'b' and 'a'"):
        link_braintrust(local, make_run(local).id, id=first["id"], url=braintrust.summary(second)["experiment_url"])


@pytest.mark.parametrize(
    "summary",
    [
        SimpleNamespace(summary=SimpleNamespace(**SUMMARY), results=[]),
        SimpleNamespace(**SUMMARY),
        SUMMARY,
        {"summary": JS_SUMMARY, "results": []},
        JS_SUMMARY,
    ],
)
def test_a_summary_links_without_a_key_and_the_file_waits_for_an_episode(local, summary):
    with local.start_run("agent", model="m") as run:
        assert run.link_braintrust(summary).braintrust.to_dict() == SUMMARY | {"verified": True}
        assert not (run.path / "experiment.json").exists()
        run.record(scored(), task="t")

    assert file_of(run)["braintrustExperimentUrl"] == SUMMARY["experiment_url"]
    with pytest.raises(ConflictError):
        run.link_braintrust(SUMMARY | {"experiment_id": str(uuid.uuid4())})


def test_the_summary_of_an_eval_that_sent_nothing_warns_and_links_nothing(local, caplog):
    with local.start_run("agent", model="m") as run:
        run.record(scored(), task="t")
        run.link_braintrust({"projectName": "web", "experimentName": "web [experimentName=agent]", "scores": {}})
        with pytest.raises(InputError, match="names no Braintrust experiment"):
            run.link_braintrust("agent")

    assert "was not linked" in caplog.text
    assert (local.get_run(run.id).status, local.get_run(run.id).braintrust) == ("completed", None)
    assert not (run.path / "experiment.json").exists()


def test_a_run_in_memory_can_be_linked():
    with Registry.open(save=False) as registry, registry.start_run("agent") as run:
        run.record(scored(), task="t")
        assert run.link_braintrust(SUMMARY).braintrust_id == ID


def test_the_file_goes_under_the_runs_own_root_or_its_absence_is_told(new_place, tmp_path, make_run, caplog):
    place = new_place("postgres")
    with place.open() as registry:
        near, far = make_run(registry), make_run(registry)

    with Registry.open(tmp_path / "elsewhere", place.db) as registry:
        assert link_braintrust(registry, near.id, id=ID, offline=True).file == near.path / "experiment.json"
        assert file_of(near)["braintrustExperimentId"] == ID
        shutil.move(place.root, tmp_path / "unmounted")
        linked = link_braintrust(registry, far.id, id=ID, offline=True)

    assert (linked.run.braintrust_id, linked.file) == (ID, None)
    assert "out of reach" in caplog.text
    assert not place.root.exists()
    assert not (tmp_path / "elsewhere").exists()


@pytest.fixture
def adopted(local):
    (local.store.root.path / "agent__m").mkdir(parents=True)
    with local.open_runs.start({"experiment": "agent", "layout": "adopted", "dir": "agent__m"}) as run:
        run.record(scored(), task="t")
    return run


@pytest.mark.parametrize("theirs", [None, b'{"environment": "LOCAL", "braintrustExperimentId": null}', b'{"cut'])
def test_an_explicit_link_writes_into_an_adopted_directory_and_keeps_what_it_replaces(local, adopted, theirs):
    if theirs:
        (adopted.path / "experiment.json").write_bytes(theirs)

    for _ in range(2):
        link_braintrust(local, adopted.id, id=ID, offline=True)

    assert [path.name for path in adopted.path.iterdir()] == ["experiment.json"]
    assert file_of(adopted)["braintrustExperimentId"] == ID
    assert file_of(adopted).get("environment") == ("LOCAL" if theirs and b"LOCAL" in theirs else None)
    kept = local.store.root.hidden.glob(f"adopted/{adopted.id}/replaced/*")
    assert [path.read_bytes() for path in kept] == ([theirs] if theirs else [])


def test_an_adopted_file_that_has_the_link_already_is_left_alone(local, adopted):
    theirs = json.dumps({"braintrustExperiment": "agent-5c1e09ab", "braintrustExperimentId": ID})
    (adopted.path / "experiment.json").write_text(theirs)
    adopted.link_braintrust(SUMMARY)
    assert (adopted.path / "experiment.json").read_text() == theirs


def test_an_adopted_directory_that_is_gone_is_reported(local, adopted):
    adopted.path.rmdir()
    with pytest.raises(MirrorError, match="The link is in the registry, but"):
        link_braintrust(local, adopted.id, id=ID, offline=True)
    assert local.get_run(adopted.id).braintrust_id == ID
