import logging
import os
import urllib.request
import uuid
from dataclasses import dataclass

import pytest
from moto.server import ThreadedMotoServer
from obstore.store import S3Store


@dataclass
class Bucket:
    name: str
    endpoint: str

    def ask(self, method, path, data=None):
        request = urllib.request.Request(f"{self.endpoint}/{path}", data, {"Content-Type": "text/plain"}, method=method)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30).close()

    @property
    def url(self):
        return f"s3://{self.name}/team/evals"

    def objects(self):
        client = S3Store(self.name)
        return {item["path"]: bytes(client.get(item["path"]).bytes()) for item in client.list().collect()}

    def blobs(self):
        return sorted(data for name, data in self.objects().items() if "/blobs/" in name)

    def change(self, content, to):
        """Replace the objects that hold `content`, or with None remove them."""
        client = S3Store(self.name)
        for name in [name for name, data in self.objects().items() if data == content]:
            client.delete(name) if to is None else client.put(name, to)


@pytest.fixture(scope="session")
def s3_endpoint():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    """An empty bucket on moto's server. Whatever obstore might ask, for credentials too, is on loopback."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    settings = {
        "AWS_ACCESS_KEY_ID": "dummy-key-id",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
        "AWS_ENDPOINT_URL": s3_endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_METADATA_ENDPOINT": "http://127.0.0.1:9",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    made = Bucket(f"bucket-{uuid.uuid4().hex}", s3_endpoint)
    made.ask("PUT", made.name)
    return made
