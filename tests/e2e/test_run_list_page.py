"""The server's list, its forms and its error pages in Chromium, with scripts off."""

import gzip
import urllib.request

import pytest

from support.agent import runprobe
from support.browser import browser
from support.html_reports import HOSTILE
from support.made_runs import MadeRun, write_store
from support.served_runs import public_folder, serving
from support.walled_runs import fetching_run

PHONE = 360
NEW = MadeRun(name=HOSTILE, hours_ago=2, minutes=120, ended=False)
OLD = MadeRun(name="yesterday-" * 12, hours_ago=25)


@pytest.fixture(scope="module")
def folder():
    with public_folder() as folder:
        write_store(folder / "store", NEW.windows() + OLD.windows())
        yield folder


@pytest.fixture(scope="module")
def url(folder):
    with serving(folder, "--store", folder / "store") as server:
        yield f"http://127.0.0.1:{server.port}"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


def follow(tab, selector, text):
    with tab.loading():
        tab.point_at(selector, text, click=True)


def tick(tab, run):
    tab.point_at(f"#runs input[value='{run.id}']", "", click=True)


def test_two_runs_on_different_pages_are_compared(tab, url):
    tab.open(f"{url}/?limit=1&q=vision", scripts=False)
    tick(tab, NEW)
    follow(tab, "button", "Compare")
    follow(tab, "a", "Older")
    tick(tab, OLD)
    follow(tab, "button", "Compare")
    assert tab.value("location.href") == f"{url}/runs/{NEW.id}?compare={OLD.id}"
    assert OLD.id in tab.each("#comparison", "e.textContent")[0]


def test_a_mistyped_time_is_corrected_on_its_error_page(tab, url):
    tab.open(f"{url}/runs/{OLD.id}?from=noon&to=2+min", scripts=False)
    assert tab.each("input", "e.value") == ["noon", "2 min", ""]
    tab.value("document.querySelector('input').value = '1 min'")
    follow(tab, "button", "Show")
    assert tab.each("#stretch", "1")
    tab.open(f"{url}/runs/{OLD.id}?from=9h", scripts=False)
    follow(tab, "a", "Show the whole run")
    assert (tab.each("h1", "e.textContent"), tab.each("#stretch", "1")) == ([OLD.name], [])


def test_the_list_fits_a_phone_and_names_stay_text(tab, url):
    tab.open(f"{url}/?q=vision", width=PHONE)
    assert tab.each("#runs a", "e.textContent") == [HOSTILE, OLD.name]
    assert tab.value("document.documentElement.scrollWidth") <= PHONE
    assert tab.complaints() == []


def test_a_report_links_to_the_profile_of_what_it_shows(tab, url, folder):
    run = fetching_run(folder / "store")
    tab.open(f"{url}/runs/{run.id}?from=1m")
    (link,) = tab.each(".bar a[href*=profile]", "e.href")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link) as reply:
        served = gzip.decompress(reply.read())
    flags = ("--store", folder / "store", "--from=1m", "--format=pprof")
    assert served == gzip.decompress(runprobe("report", run.id, *flags, text=False).stdout)
