"""The report's page in Chromium."""

import subprocess

import pytest

from support.agent import runprobe
from support.html_reports import HOSTILE, parse
from support.served_runs import public_folder, serving, store_run

RUN = "ab" * 16
THREAD, HOST = "</td><img src=x>", "</code><script>document.title='ran'</script>.example"


@pytest.fixture(scope="module")
def folder():
    with public_folder() as folder:
        store_run(folder / "store", RUN, HOSTILE, thread=THREAD, host=HOST)
        yield folder


def browse(url, profile):
    """The page as Chromium understood it, and what it wrote to the console."""
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--enable-logging=stderr",
        f"--user-data-dir={profile}",
    ]
    command = ["chromium", *flags, "--dump-dom", url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True)
    return parse(done.stdout), [line for line in done.stderr.splitlines() if ":CONSOLE" in line]


def check_report(page, console):
    assert console == []
    assert not page.all("script") + page.all("img") + page.all("link")
    assert page.one("head").one("title").text == f"{HOSTILE} · runprobe"
    assert page.one("h1").text == HOSTILE
    assert page.one("#threads").all("td")[0].text == THREAD
    assert page.one("#events").all("code")[0].text == HOST
    assert "cpu_throttled" in page.one(".finding").attrs["class"]
    assert "CPU limit" in page.one(".legend").text
    assert page.one(".strip").all(".cpu_throttled")


@pytest.fixture(scope="module")
def html(folder):
    done = runprobe("report", RUN, "--store", folder / "store", "--format", "html")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_file_has_findings_and_timelines_and_names_stay_text(html, tmp_path):
    (file := tmp_path / "report.html").write_text(html)
    check_report(*browse(file.as_uri(), tmp_path))


def test_the_served_page_is_the_same(folder, tmp_path):
    with serving(folder, "--store", folder / "store") as server:
        check_report(*browse(f"http://127.0.0.1:{server.port}/runs/{RUN}", tmp_path))


def test_the_policy_would_stop_a_script(html, tmp_path):
    (file := tmp_path / "report.html").write_text(html.replace("<main>", f"<main>{HOSTILE}"))
    page, console = browse(file.as_uri(), tmp_path)
    assert page.one("head").one("title").text != "ran"
    assert any("Content Security Policy" in line for line in console)
