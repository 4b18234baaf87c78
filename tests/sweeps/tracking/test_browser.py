"""The links that a launch prints, followed in a real browser."""

import json
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from in_process import scored

from tests.sweeps.tracking import toy_sweep as toy
from tests.sweeps.tracking.processes import running, wait_until

pytestmark = pytest.mark.slow

CHROMIUM_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
PATIENCE_MS = 120_000
# The score, the run's name and the x values of each line that a chart has drawn.
# MLflow draws a second, unsmoothed line behind each, which has no tooltip.
LINES = """() => [...document.querySelectorAll('.js-plotly-plot')]
    .flatMap(plot => plot.data ?? [])
    .filter(line => line.hoverinfo != 'skip')
    .map(line => [line.metricKey, line.name, [...line.x]])"""


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        page, hosts = browser.new_page(viewport={"width": 1440, "height": 900}), set()
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        yield page
        browser.close()
    assert hosts - {None} == {"127.0.0.1"}


def printed_link(process, label):
    for line in process.stdout:
        if line.startswith(f"{label}: "):
            return line.split()[-1]
    pytest.fail(f"the process ended without a link to {label}")


@contextmanager
def dashboard(out):
    command = [sys.executable, "-m", "sweeps.dashboard", out]
    with running(command, stdout=subprocess.PIPE, text=True) as process:
        yield printed_link(process, "MLflow")
        process.terminate()
        assert process.wait() == 0


def lines_of(page, count):
    page.wait_for_function(f"({LINES})().filter(line => line[2].length > 1).length >= {count}")
    return sorted(page.evaluate(LINES))


def test_a_finished_sweep_can_be_explored_with_reload_and_back(page, place):
    corpora, frame = ["toy", "second"], page.frame_locator("iframe")
    metrics = dict.fromkeys(corpora, ("ua", "wa"))
    with toy.Tracker(place.out, "toy", "identity", metrics=metrics) as tracker:
        for corpus in corpora:
            for config in toy.grid(3):
                tracker.log(config, toy.row(config, corpus))
        winners = toy.winners() | toy.winners(corpus="second")
        assert tracker.finish(winners, *toy.outputs(place.out)) is None

    def assert_on_landing_page():
        frame.get_by_role("heading", name="second").wait_for()
        assert frame.get_by_text(toy.ANSWER[0]).count() == 2
        figures = frame.locator("svg").all()
        assert len(figures) == 2
        for figure in figures:
            assert "Hidden units" in figure.text_content()
            assert "elm-ae tanh C=1.25893" in figure.text_content()
            box = figure.bounding_box()
            assert (box["width"] > 800, box["y"] + box["height"] < 900) == (True, True)

    with dashboard(place.out) as link:
        page.goto(link)
        assert_on_landing_page()
        page.reload()
        assert_on_landing_page()

        page.get_by_role("link", name="Runs").first.click()
        page.get_by_role("link", name="second", exact=True).click()
        page.get_by_text(" ".join(toy.ANSWER)).wait_for()
        page.get_by_role("link", name="Model registry").wait_for()
        charts = page.get_by_role("link", name="This corpus's curves").get_attribute("href")
        page.go_back()
        page.go_back()
        assert_on_landing_page()

        page.get_by_text("report.html").click()
        frame.get_by_role("link", name="Down").click()
        assert frame.get_by_text("The end").bounding_box()["y"] < 900
        assert frame.get_by_role("link").all_inner_texts() == ["Down", "CSV"]
        frame.get_by_role("link", name="CSV").click()
        frame.get_by_text("62.5,#0").wait_for()

        page.goto(link.removesuffix("curves") + charts)
        assert lines_of(page, 4) == [
            [f"grid_{score}", f"elm-ae tanh C={C} (second, openear)", [50, 100, 150]]
            for score in ("ua", "wa")
            for C in ("1", "1.25893")
        ]
        page.locator(".xtitle", has_text="hidden units").first.wait_for()


def test_a_folder_of_format_1_shows_its_curves(page, tmp_path):
    with dashboard(toy.unpack_format_1(tmp_path).out) as link:
        page.goto(link)
        assert lines_of(page, 4)[0] == ["ua", "toy elm-ae tanh C=1", [50, 100, 150]]


def test_a_running_sweeps_links_lead_to_its_curves_and_its_trials(page, tmp_path):
    quick = {"model": "elm-ae", "activation": "tanh", "C": [0.001, 100], "n_h": [10, 20, 40]}
    # Far more than can finish meanwhile: Ray's dashboard lasts only as long as its sweep.
    long = quick | {"activation": "relu", "n_h": {"from": 50, "to": 2000, "step": 50}}
    spec = {"repeats": 1, "models": [quick, long | {"repeats": 1000}]}
    scored(
        tmp_path / "out", corpora={"synthetic": {"path": "synthetic"}}, repeats=1, models=[quick]
    )
    (tmp_path / "spec.yaml").write_text(json.dumps(spec))
    command = [sys.executable, "-u", "-m", "sweeps.launch", "spec.yaml", "--workers", "1"]
    frame = page.frame_locator("iframe")

    def shows_a_curve():
        page.reload()
        frame.get_by_text("This sweep is not finished").wait_for()
        return frame.locator("svg", has_text="elm-ae tanh").count()

    with running(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as launch:
        curves, trials = printed_link(launch, "MLflow"), printed_link(launch, "Ray dashboard")
        page.goto(curves)
        frame.get_by_text("This sweep is not finished").wait_for()
        wait_until(shows_a_curve)
        assert not frame.get_by_text("Winner:").count()

        page.goto(trials)
        page.get_by_text("Task Table").click()
        page.get_by_text(re.compile(r"synthetic elm-ae relu n_h=\d+")).first.wait_for()
        launch.send_signal(signal.SIGINT)
        launch.wait()
