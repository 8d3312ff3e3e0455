"""A report's HTML is one file that fetches nothing and names no place on this machine."""

import base64
import html
import socket

import pytest

from runreg.cli.server.places import Places
from runreg.cli.server.report_page import report_page
from runreg.registry import Episode, Trace, report

from support.message_forms import png

MARKUP = "<script>document.title = 'run'</script>"
HOST = "gpu-box-7"


@pytest.fixture
def page(sqlite_place, tmp_path, monkeypatch):
    """The report's file. The store is gone once it is written."""
    monkeypatch.setattr(socket, "gethostname", lambda: f"{HOST}.example.org")
    picture = "data:image/png;base64," + base64.b64encode(png(2) + bytes(9000)).decode()
    question = [
        {"type": "text", "text": f"{MARKUP} Read /etc/hosts, /srv/private/evals/notes.txt and {tmp_path}/a on {HOST}."},
        {"type": "image_url", "image_url": {"url": picture}},
        {"type": "image_url", "image_url": {"url": "http://127.0.0.1:9/remote.png"}},
    ]
    error = {"message": "Cannot connect to host private-box:8000", "traceback": 'File "/opt/private/lib.py", line 3'}
    with sqlite_place.open() as registry:
        for at, model in enumerate((MARKUP, "/mnt/private/one/final", "/mnt/private/two/final")):
            config = {"taskset": f"/srv/private/evals/{at}.csv", "base_url": f"http://private-{at}:8000/v1", "seed": at}
            with registry.start_run("sweep", model=model, config=config) as run:
                messages = [{"role": "user", "content": question}, {"role": "assistant", "content": "Done."}]
                run.record(Episode(task="good", traces=[Trace(messages=messages, reward=at / 2)]))
                run.record(Episode(task="bad", error=error))
        (tmp_path / "report.html").write_bytes(report_page(registry, report(registry, "sweep", episodes=6)))
    sqlite_place.root.rename(tmp_path / "gone")
    return tmp_path / "report.html"


def test_the_page_names_no_path_and_no_host(page, tmp_path):
    text = page.read_text()
    assert [
        word for word in ("private", str(tmp_path), HOST, "<script", "/artifacts/", "/static/") if word in text
    ] == []
    kept = ("Read /etc/hosts, …/notes.txt and …/a on [host].", "…/final (2)", "…/1.csv", "[host 2]/v1", "…/lib.py")
    assert [words for words in (*kept, MARKUP) if words not in html.unescape(text)] == []


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("/home/someone/my evals/sums.csv", "…/sums.csv"),
        (r"C:\Users\someone\sums.csv", "…/sums.csv"),
        ("See ~/evals/a.py, or file:///data/b.py.", "See …/a.py, or …/b.py."),
        ("refused by 10.0.0.7:8000", "refused by [host]"),
        *((text, text) for text in ("meta-llama/Llama-3/8B", "qwen3:2507", "/no_think 1/2 and/or </a>", "1.2.3.4")),
    ],
)
def test_only_places_are_taken_out(given, shown):
    assert Places([]).every(given) == shown


def test_rows_whose_paths_differ_in_a_last_slash_keep_their_means_on_a_host_named_eval(sqlite_place, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "eval")
    with sqlite_place.open() as registry:
        for model, reward in (("/mnt/ckpt/final", 0.125), ("/mnt/ckpt/final/", 0.875)):
            with registry.start_run("sweep", model=model) as run:
                run.record(Trace(messages=[{"role": "user", "content": "?"}], reward=reward), task="t")
        text = report_page(registry, report(registry, "sweep", episodes=1)).decode()
    assert [words for words in ("0.125", "0.875", "…/final (2)") if words not in text] == []


@pytest.mark.slow
def test_the_page_opens_with_no_server_and_no_network(page, browser):
    tab, asked = browser.new_page(offline=True), []
    tab.on("request", lambda request: asked.append(request.url))
    tab.on("console", lambda message: asked.append(message.text))
    tab.goto(page.as_uri())
    tab.locator(".sampled summary", has_text="good").first.click()
    image = tab.locator(".sampled[open] img").first
    image.scroll_into_view_if_needed()
    assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    assert (asked, tab.title()) == ([page.as_uri()], "sweep · Report")
    assert [tab.locator(part).count() for part in ("#table td.num", "#charts .interval", ".sampled")] == [3, 3, 6]
    assert tab.locator("#settings th").all_inner_texts() == ["model", "base_url", "seed", "taskset"]
    tab.close()
