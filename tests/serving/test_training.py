"""Scalars, artifact versions and lineage over HTTP."""

import hashlib
import io
import tarfile

import pytest

from runreg.cli.server.problems import MAX_BODY_BYTES

from support.api import TOKEN, Client
from support.trees import contents

FILES = {"a/" + "long é" * 30: b"deep", "empty": b"", "weights.bin": bytes(range(256)) * 9}


def tar_of(files, kind=tarfile.REGTYPE):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        (directory := tarfile.TarInfo("./a")).type = tarfile.DIRTYPE
        archive.addfile(directory)
        for name, data in files.items() if isinstance(files, dict) else files:
            member = tarfile.TarInfo(f"./{name}")
            member.size, member.type = len(data), kind
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def download(api, path):
    with api.connection() as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}"})
        return connection.getresponse().read()


def test_scalars_are_logged_whole_and_once(registry, api):
    run = api.start()
    api.post(f"{run}/scalars", {"step": 1, "values": {"train": {"loss": 2}}})
    steps = [{"step": 2, "values": {"train/loss": {"$float": "NaN"}}, "key": "two"}]
    assert api.post(f"{run}/scalars", steps) == api.post(f"{run}/scalars", steps) == {"steps": 1}
    refused = api.post(
        f"{run}/scalars", [{"step": 3, "values": {"a": 1}}, {"step": 4, "values": {"a": "x"}}], expect=400
    )
    assert refused["field"] == "1.values.a"
    assert api.post(f"{run}/scalars", {"step": -1, "values": {}}, expect=400)["field"] == "step"
    assert api.get(f"{run}/scalars") == ["train/loss"]
    assert api.get(f"{run}/curve", name="train/loss")["values"] == [2, {"$float": "NaN"}]
    assert registry.sql("select count(*) as n from scalar_history") == [{"n": 2}]
    api.get(f"{run}/curve", name="other", expect=404)
    api.post(f"{run}/finish")
    api.post(f"{run}/scalars", {"step": 5, "values": {"a": 1}}, expect=409)


def test_other_scalars_under_a_used_key_are_refused_and_not_dropped(registry, api):
    run, first = api.start(), {"step": 1, "values": {"loss": 1, "kl": 2}, "key": "k"}
    api.post(f"{run}/scalars", [first, first])
    api.post(f"{run}/scalars", first | {"values": {"kl": 2.0, "loss": 1}})
    fresh = first | {"step": 3, "key": "fresh"}
    for other in (first | {"step": 2}, first | {"values": {"loss": 5}}, fresh | {"step": 4}):
        assert api.post(f"{run}/scalars", [fresh, other], expect=409)["field"] == "key"
    assert registry.sql("select count(*) as n, max(step) as last from scalar_history") == [{"n": 2, "last": 1}]


def test_a_directory_travels_as_a_tar_and_gets_its_lineage(registry, api, tmp_path):
    data = api.post("/api/artifacts", b"questions", name="data", path="q.csv", metadata='{"rows": 1}')
    run = api.start()
    assert api.post(f"{run}/uses", {"ref": "data:latest"}) == data
    saved = {"name": "policy", "format": "tar", "run": run.rpartition("/")[2], "step": 7, "alias": ["best"]}
    version = api.post("/api/artifacts", tar_of(FILES), **saved)
    assert version == api.post("/api/artifacts", tar_of(list(FILES.items())[::-1]), **saved)
    assert version == api.get("/api/artifacts/policy:best") == registry.get_artifact("policy").to_dict()
    assert contents(registry.get_artifact("policy").download(tmp_path / "out")) == FILES
    assert registry.save_artifact("policy", tmp_path / "out").ref == "policy:v1"
    with tarfile.open(fileobj=io.BytesIO(download(api, "/api/artifacts/policy:v1/tar"))) as archive:
        assert {member.name: archive.extractfile(member).read() for member in archive} == FILES
    assert download(api, "/api/artifacts/data:v1/files/q.csv") == b"questions"
    assert hashlib.sha256(download(api, "/api/artifacts/data/manifest")).hexdigest() == data["sha256"]

    api.start("eval", of="policy:best")
    links = api.get("/api/lineage/data:v1")["links"]
    assert [(link["relation"], link["target"], link["step"]) for link in links] == [
        ("uses", "data:v1", None),
        ("produces", "policy:v1", 7),
        ("evaluates", "policy:v1", 7),
    ]
    assert api.post("/api/artifacts/policy:v1/aliases", {"alias": "best", "remove": True})["aliases"] == []
    assert [api.send("DELETE", f"/api/artifacts/{end}")[0] for end in ("data", "data:v1")] == [400, 409]
    assert Client(api.url, None).send("DELETE", "/api/artifacts/data:v1?force=true")[0] == 401
    assert api.send("DELETE", "/api/artifacts/data:v1?force=true")[0] == 200
    assert [each["ref"] for each in api.get("/api/artifacts")] == ["policy:v1"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (tar_of({"../up": b"x"}), "not a path inside"),
        (tar_of([("x", b"1"), ("x", b"2")]), "twice"),
        (tar_of({"x": b"1", "x.y": b"", "x/y": b"2"}), "both as a file and as a directory"),
        (tar_of({"x": b""}, tarfile.SYMTYPE), "not a regular file"),
        (tar_of({"x": bytes(600)})[:1500], "cut short"),
        (tar_of({"x": b"1", "y": b"2"})[:1536], "not a whole"),
        (tar_of({"x": b"1", "y": b"2"}).replace(b"./y", b"./z"), "not a whole"),
        (tar_of({}), "holds no file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_makes_no_version(local, body, cause):
    assert cause in local.post("/api/artifacts", body, name="policy", format="tar", expect=400)["message"]
    assert local.get("/api/artifacts") == []


def test_a_clients_reference_is_never_read_on_the_server(local, tmp_path):
    (file := tmp_path / "private").write_text("mine")
    version = local.post("/api/artifacts", name="far", uri=file.as_uri(), size=9)
    assert (version["bytes"], version["file_count"]) == (9, None)
    for end in ("tar", "files/private"):
        assert "is a reference" in local.get(f"/api/artifacts/far/{end}", expect=400)["message"]


def test_an_upload_may_be_larger_than_any_other_body(local):
    size = MAX_BODY_BYTES + 2**20
    body = (bytes(2**20) for _ in range(size // 2**20))
    assert local.post("/api/artifacts", body, name="large", headers={"Content-Length": size})["bytes"] == size
