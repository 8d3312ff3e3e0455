"""Where requests go, when they are repeated, and where the key never goes."""

import os
import ssl
import traceback
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
import trustme
import truststore

from runreg.registry import InputError
from runreg.registry.braintrust.link import link_braintrust
from runreg.registry.braintrust.push import push_braintrust
from runreg.registry.braintrust.transport import BraintrustError, Transport

from support.braintrust_server import KEY, LOGIN, BraintrustServer, Raw


@pytest.fixture
def link(braintrust, local, make_run):
    braintrust.add_experiment("web", "agent")
    run = make_run(local)
    return lambda: link_braintrust(local, run.id, project="web", force=True).run.braintrust


def test_with_an_api_url_no_other_host_is_contacted(braintrust, other_host, local, make_run, monkeypatch):
    monkeypatch.setenv("BRAINTRUST_APP_URL", other_host.url + "/")
    monkeypatch.setenv("BRAINTRUST_API_URL", braintrust.url + "/v1/")
    pushed = push_braintrust(local, make_run(local).id, project="web")
    assert pushed.run.braintrust_url == f"{other_host.url}/app/Acme%20Labs/p/web/experiments/agent"
    assert other_host.requests == []


def test_without_an_app_url_the_link_is_the_one_that_the_api_gives(link, monkeypatch):
    monkeypatch.delenv("BRAINTRUST_APP_URL")
    assert link().experiment_url == "https://braintrust.example/app/Acme%20Labs/p/web/experiments/agent"


def test_without_an_api_url_the_login_names_the_organizations_host(braintrust, other_host, link, monkeypatch):
    other_host.organizations = {"First": None, "Acme Labs": braintrust.url}
    monkeypatch.setenv("BRAINTRUST_APP_URL", other_host.url)
    monkeypatch.delenv("BRAINTRUST_API_URL")

    with pytest.raises(InputError, match="names no API host"):
        link()
    monkeypatch.setenv("BRAINTRUST_ORG_NAME", "Acme")
    with pytest.raises(InputError, match="but to: First, Acme Labs"):
        link()
    monkeypatch.setenv("BRAINTRUST_ORG_NAME", "Acme Labs")
    assert link().experiment_id == braintrust.experiments[0]["id"]
    assert {request.path for request in other_host.requests} == {LOGIN}


def test_the_organization_chooses_among_projects_of_one_name(braintrust, link, local, make_run, monkeypatch):
    theirs = braintrust.add_experiment("web", "agent", org_name="Other")
    with pytest.raises(InputError, match="2 Braintrust experiments"):
        link()
    monkeypatch.setenv("BRAINTRUST_ORG_NAME", "Other")
    assert link().experiment_id == theirs["id"]
    assert "/app/Other/p/new/" in push_braintrust(local, make_run(local).id, project="new").run.braintrust_url


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(braintrust, other_host, link, status):
    braintrust.fault = lambda request: Raw(status, headers={"Location": other_host.url + request.path})
    with pytest.raises(BraintrustError, match="follows no redirect"):
        link()
    assert other_host.requests == []


def test_passing_failures_are_retried_after_the_pause_that_is_asked_for(braintrust, link, waits):
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=60), usegmt=True)
    faults = [Raw(429, headers={"Retry-After": 7}), Raw(500), Raw(None), Raw(503, headers={"Retry-After": soon})]
    braintrust.fault = lambda request: faults and faults.pop(0)
    assert link().verified
    assert waits == [7, 1, 2, pytest.approx(55, abs=5)]


@pytest.mark.parametrize(
    ("answer", "requests", "words"),
    [
        (Raw(502, "Bad Gateway"), 5, "502 .* tried 5 times"),
        (Raw(429, headers={"Retry-After": 3600}), 1, "pause of 3,600 s"),
        (Raw(421, {"Code": "DataPlaneRedirectError"}), 1, "set BRAINTRUST_API_URL"),
        (Raw(200, "<html>"), 1, "is not JSON"),
        (Raw(200, {"objects": [{"name": 5}]}), 1, "not what its API promises"),
    ],
)
def test_a_failure_that_stays_is_explained(braintrust, link, answer, requests, words):
    braintrust.fault = lambda request: answer
    with pytest.raises(BraintrustError, match=f"{words}.* Nothing was changed"):
        link()
    assert len(braintrust.requests) == requests


def test_a_key_that_the_server_quotes_reaches_no_error_or_log(braintrust, link, caplog):
    braintrust.fault = lambda request: Raw(500, "x" * 285 + KEY, {"Retry-After": 5})
    with pytest.raises(BraintrustError) as caught:
        link()
    assert "Trying again in 5 s" in caplog.text
    assert KEY[:12] not in caplog.text + "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("BRAINTRUST_API_KEY", ""),
        ("BRAINTRUST_API_KEY", "hunter22\nsecond line"),
        ("BRAINTRUST_API_URL", "127.0.0.1:9"),
        ("BRAINTRUST_API_URL", "http://127.0.0.1:port"),
        ("BRAINTRUST_APP_URL", "http://user:hunter22@127.0.0.1:9"),
    ],
)
def test_a_bad_variable_is_named_and_not_quoted(braintrust, link, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=name) as caught:
        link()
    assert "hunter22" not in str(caught.value)
    assert braintrust.requests == []


def test_the_systems_certificates_are_trusted(waits, monkeypatch):
    """As on macOS, only truststore knows this authority, and OpenSSL's own files do not."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "*")
    secure = BraintrustServer()
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    url = secure.url.replace("http:", "https:") + "/v1/project"
    with secure:
        with pytest.raises(BraintrustError, match="certificate verify failed"):
            Transport(KEY).request("GET", url)
        authority.configure_trust(keychain := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        monkeypatch.setattr(truststore, "SSLContext", lambda _: keychain)
        assert Transport(KEY).request("GET", url) == {"objects": []}


def test_a_proxy_is_used_unless_the_host_is_exempt(other_host, waits, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTP_PROXY", other_host.url)
    other_host.fault = lambda request: Raw(200, {"through": "the proxy"})
    with BraintrustServer() as direct:
        assert Transport(KEY).request("GET", f"{direct.url}/v1/project") == {"through": "the proxy"}
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert Transport(KEY).request("GET", f"{direct.url}/v1/project") == {"objects": []}
