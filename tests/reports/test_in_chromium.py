import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from stored_runs import CELLS
from support import read

from archfront.spaces.nb201 import Nb201

pytestmark = pytest.mark.slow


def test_exploring_a_front_of_5000(cli, opened):
    cli("search --objectives top1_pred,macs,avg_deg,params,memory --budget 14000 --winners 0 --out run")
    assert len(read("run/front.csv")) >= 5000
    page = opened("run/report.html")
    expect(page.locator("#scatter .trace").first.locator(".point")).to_have_count(5000)
    assert page.locator("#trust").bounding_box()["width"] <= 390
    page.locator("#budgets [type=range]").nth(1).fill("200")
    within = int(page.inner_text("#count").split()[0].replace(",", ""))
    assert 0 < within < 5000
    expect(page.locator("#scatter .trace").first.locator(".point")).to_have_count(within)
    page.locator("#front th button").nth(1).click()
    assert page.locator("#front tbody td").nth(2).inner_text() == "41.48M"
    assert page.locator("#front tbody td").nth(1).get_attribute("class") == "predicted"
    page.select_option("#y", label="memory")
    expect(page.locator("#scatter .ytitle")).to_contain_text("memory (bytes)")
    page.locator("#front tbody tr").first.click()
    assert page.locator("#picture rect").count() == 10
    assert cli(shlex.split(page.inner_text("#command"))[1:], "--format onnx").table.macs[0] == 41_476_224


@pytest.mark.parametrize(
    ("space", "text"), [("darts", "reduce cell"), ("nb201", "from in"), ("transnas", "from in"), ("vit", "MLP ratio")]
)
def test_each_space_has_a_picture_and_a_command(cli, opened, space, text):
    cli(f"search --space {space} --objectives avg_deg,macs --budget 30 --winners 0 --out run")
    page = opened("run/report.html")
    assert text in page.text_content("#picture")
    assert shlex.split(page.inner_text("#command"))[4] in set(read("run/front.csv").arch)


def test_users_names_stay_text(cli, opened):
    name, rng = "</script><b>x</b><img src=x onerror=alert(1)>%{y}", np.random.default_rng(0)
    pd.DataFrame({"arch": Nb201().texts(Nb201().sample(200, rng)), name: rng.random(200), "b": rng.random(200)}).to_csv(
        "t.csv"
    )
    cli("search --table t.csv --winners 0 --out run --objectives", [f"{name},b"])
    page = opened("run/report.html")
    expect(page.locator("#scatter .ytitle")).to_contain_text(name)
    assert name in page.inner_text("#front")
    cli("compare --table t.csv --population 4 --seeds 2 --no-ablation --out c --objectives", [f"{name},b"])
    assert name in opened("c/report.html").locator(".xtick").all_text_contents()
    cli("validate t.csv --out v --column", [name])
    assert name in opened("v/report.html").locator(".ytitle").all_text_contents()


def test_a_comparisons_figures_save_as_svg(cli, opened):
    cli("compare --problem dtlz2 --counts 3,4 --selectors hv,astar --population 4 --seeds 2 --figures none --out c")
    page = opened("c/report.html")
    assert page.locator("figure").count() == 12
    with page.expect_download() as download:
        page.locator("figure button.plain").nth(2).click()
    assert Path(download.value.path()).read_text().startswith("<svg")


def test_a_comparison_fits_a_desktop_and_labels_its_log_axis_in_full(cli, opened):
    cli("compare --problem dtlz2 --counts 3,4 --selectors hv,astar --population 4 --seeds 2 --figures none --out c")
    page = opened("c/report.html", desktop=True)
    assert page.evaluate("[...document.querySelectorAll('.scroll')].every((box) => box.scrollWidth <= box.clientWidth)")
    seconds = page.locator("figure", has_text="Seconds for a run").locator(".plot")
    seconds.evaluate("(plot) => Plotly.relayout(plot, { 'yaxis.type': 'log', 'yaxis.range': [-1.6, -0.2] })")
    ticks = [float(text) for text in seconds.locator(".ytick").all_text_contents()]
    assert {0.05, 0.5} <= set(ticks)


def test_objectives_that_agree_get_no_attainment_plot(cli, opened):
    pd.DataFrame({"arch": CELLS[:60], "a": range(60), "b": range(60)}).to_csv("t.csv", index=False)
    cli("compare --table t.csv --objectives a,b --population 4 --budget 60 --seeds 2 --no-ablation --out c")
    page = opened("c/report.html")
    captions = page.locator("figcaption").all_inner_texts()
    assert captions
    assert not any("attainment" in caption for caption in captions)
    expect(page.get_by_text("No attainment surface is drawn")).to_be_visible()


def test_a_validation_shows_an_error_with_its_own_sign(cli, opened):
    errors = np.linspace(5, 9, 20)
    pd.DataFrame({"arch": CELLS[:20], "error": errors}).to_csv("t.csv", index=False)
    cli("validate t.csv --objectives params --resolution 8 --out v")
    page = opened("v/report.html")
    plotted = page.evaluate("FIGURES.find(({ y }) => y === 'error').traces[0].y")
    assert sorted(plotted) == pytest.approx(errors, abs=1e-4)
    best = page.locator("table", has_text="mean error").locator("tbody td").nth(2).inner_text()
    assert float(best) == pytest.approx(5, abs=0.05)
