"""A run's page, used as someone who chooses a network for a budget would use it."""

import re
import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect
from stored_runs import CELLS, REFERENCES, estimated_run, measure, pretrained_run, searched, train, trained_run

from archfront.reports.files import write_outputs

pytestmark = pytest.mark.slow

HOSTILE = "</script><img src=x onerror=alert(1)>%{y}\"'" + "w" * 200


def published(run):
    run.save()
    write_outputs(run)
    return run.folder / "report.html"


@pytest.fixture(scope="module")
def estimated(tmp_path_factory):
    return published(estimated_run(tmp_path_factory.mktemp("estimated")))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """On a noisy machine, with a network that was trained though the search never met it."""
    run = trained_run(tmp_path_factory.mktemp("trained"))
    run.results.baselines = REFERENCES
    train(run, CELLS[450], wrong=10)
    measure(run, CELLS[0], 9, spread=0.25)
    measure(run, CELLS[200], 3.5, spread=0.25)
    return published(run)


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    return published(pretrained_run(tmp_path_factory.mktemp("pretrained")))


def budget(page, name):
    return page.get_by_role("textbox", name=name)


def plotted(page):
    return page.evaluate("Object.fromEntries($('scatter').data.map(({ name, x, y }) => [name, [x, y]]))")


def markers(page, trace):
    """The centres of a trace's markers, on the screen."""
    page.locator("#scatter").scroll_into_view_if_needed()
    script = """(name) => [...document.querySelectorAll("#scatter .scatterlayer .trace")]
        .filter((trace) => trace.__data__[0].trace.name.startsWith(name))
        .flatMap((trace) => [...trace.querySelectorAll(".point")].map((point) => point.getBoundingClientRect()))
        .map((box) => [box.x + box.width / 2, box.y + box.height / 2])"""
    return page.evaluate(script, trace)


def test_the_page_leads_with_the_decision(opened, pretrained):
    page = opened(pretrained)
    assert page.inner_text("#verdict").startswith("Winner 1 is 3.0 times as fast as the most accurate unpruned model")
    for part in ("#verdict", "#chosen-figures", "#command"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)


def test_the_page_opens_on_the_recommended_winner(opened, tmp_path):
    run = trained_run(tmp_path)
    run.plan.columns[0] = run.plan.columns[0].model_copy(update={"objects": 12})
    page = opened(published(run))
    assert page.inner_text("#chosen-title") == "Winner 2"
    assert page.inner_text("#command").endswith("--winner 2")


def test_a_slider_chooses_the_best_trained_network_that_fits(opened, trained):
    page = opened(trained)
    page.get_by_role("slider", name="latency").fill("700")
    assert 3.5 < float(budget(page, "latency").input_value()) < 9
    assert page.inner_text("#chosen-title") == "Winner 2"
    assert page.inner_text("#command").endswith("--winner 2")
    assert page.inner_text("#verdict").startswith("Winner 2 ")
    page.get_by_role("slider", name="latency").fill("0")
    assert page.inner_text("#count").startswith("1 of")
    page.get_by_role("slider", name="latency").fill("1000")
    assert page.inner_text("#chosen-title") == "Winner 1"


def test_budgets_are_typed_and_judge_the_values_that_rows_show(opened, estimated):
    page = opened(estimated)
    assert page.locator("#front tbody tr").first.locator("td").all_inner_texts() == ["1", "80", "9\nspread 2%"]
    budget(page, "latency").fill("8.5 ms")
    # Winner 1 took 9 ms for a predicted 8, which corrects the networks just below it.
    assert shlex.split(page.inner_text("#command"))[3:] == ["--arch", CELLS[13], "--untrained"]
    assert page.locator("#front tbody td").all_inner_texts()[:3] == ["", "79.35", "8.467"]
    budget(page, "latency").fill("0.5")
    assert page.inner_text("#chosen-title") == "No network fits"
    expect(page.locator("#command")).to_be_hidden()
    budget(page, "latency").fill("2,5")
    assert "Not applied" in page.inner_text("#budgets")
    assert page.inner_text("#count").startswith("400 of")
    assert (
        page.evaluate("['300M', '16 MiB', '1e3', '3 parsecs'].map(parseAmount).join()") == "300000000,16777216,1000,NaN"
    )


def test_a_network_that_broke_the_searchs_limit_is_never_proposed(opened, tmp_path):
    run = estimated_run(tmp_path, max={"latency": 8.5})
    run.results.winners = run.results.winners[1:]
    page = opened(published(run))
    budget(page, "top1_pred").fill("75")
    assert shlex.split(page.inner_text("#command"))[4] == CELLS[13]


def test_the_command_works_from_the_reports_own_folder(cli, opened, monkeypatch):
    cli("search --space nb201 --resolution 8 --objectives macs --budget 5 --winners 0 --out", ["my run"])
    page = opened("my run/report.html")
    assert page.locator("#scatter, #parallel").count() == 0
    monkeypatch.chdir("my run")
    cli(shlex.split(page.inner_text("#command"))[1:], "--format onnx")
    assert len(list(Path("exports").glob("*/*.onnx"))) == 1


def test_one_objective_is_plotted_against_the_winners_times(cli, opened):
    cli("search --space nb201 --resolution 8 --objectives params --budget 5 --winners 2 --out run")
    page = opened("run/report.html")
    assert page.locator("#scatter .xtitle, #scatter .ytitle").all_text_contents() == ["time here (ms)", "params"]
    assert "cannot say whether it beats one" in page.inner_text("#verdict")
    page.select_option("#x", label="params")
    expect(page.locator("#scatter .ytitle")).to_have_text("time here (ms)")


def test_the_two_accuracies_have_two_names(opened, trained):
    page = opened(trained)
    assert not re.search(r"\btop1", page.inner_text("main"))
    assert re.search(r"test top-1\s+90 %.*search top-1\s+80 %", page.inner_text("#chosen-figures"), re.DOTALL)


def test_imagenet_figures_stay_off_the_axes_of_the_users_images(opened, trained, estimated):
    page = opened(trained)
    assert "cannot say which is more accurate" in page.inner_text("#verdict")
    for accuracy in ("search top-1", "test top-1"):
        page.select_option("#y", label=accuracy)
        expect(page.locator("#scatter .ytitle")).to_contain_text(accuracy)
        assert plotted(page)["timm, with published top-1"] == [[], []]
    assert plotted(opened(estimated))["timm, with published top-1"] == [[4, 12], [73, 77.7]]


def test_unpruned_models_stand_beside_the_winners(opened, pretrained):
    page = opened(pretrained, desktop=True)
    traces = plotted(page)
    assert traces["unpruned, frozen"] == [[27, 3], [89, 75]]
    assert traces["unpruned, fine-tuned"] == [[27], [90.5]]
    assert traces["winners"] == [[9, 3.5, 1.2], [90, 85, 70]]
    assert page.evaluate("$('scatter').layout.xaxis.type") == "log"
    assert page.locator("#unpruned tbody tr").last.inner_text().split()[:6] == ["big", "224", "px", "89", "90.5", "27"]
    page.mouse.move(*markers(page, "unpruned, fine-tuned")[0])
    expect(page.locator("#scatter .hovertext")).to_contain_text("fine-tuned big at 224 px")


def test_a_cut_of_a_pretrained_model_has_a_picture(opened, pretrained):
    page = opened(pretrained)
    assert "resnet18.a1_in1k at 160 px" in page.text_content("#picture")
    assert "the head pools the last 3" in page.text_content("#picture")
    bars = page.locator("#picture rect").evaluate_all(
        "bars => bars.map((bar) => [bar.height.baseVal.value, bar.textContent])"
    )
    assert [height for height, text in bars if "dropped" not in text] == [48, 48, 36, 48, 24]
    assert [place for place, (_, text) in enumerate(bars) if "squeeze" in text] == [0, 3, 5]


def test_times_have_spreads_and_noise_a_warning(opened, trained, estimated):
    page = opened(trained)
    assert "spread 25%, predicted 8" in page.inner_text("#chosen-figures")
    assert "differ by 25%" in page.inner_text("#noise")
    assert opened(estimated).locator("#noise").count() == 0


def test_a_network_trained_off_the_front_is_shown(opened, trained):
    page = opened(trained)
    assert page.inner_text("#chosen-doubt").startswith("Trained network 1 also fits, and did clearly better")
    page.locator("#winners tbody tr", has_text="T1").click()
    expect(page.locator("#chosen-doubt")).to_be_hidden()
    assert shlex.split(page.inner_text("#command"))[3:] == ["--arch", CELLS[450]]
    assert "95 %" in page.inner_text("#chosen-figures")
    assert page.locator("#confusion tbody tr").first.locator("td").all_inner_texts() == ["47", "3", "", ""]


def test_a_phone_shows_accuracy_and_latency_and_scrolls_over_a_plot(opened, pretrained):
    page = opened(pretrained)
    for table in ("#winners", "#front", "#unpruned"):
        for name in ("test top-1", re.compile("latency|time")):
            box = page.locator(f"{table} th", has_text=name).last.bounding_box()
            assert box["x"] + box["width"] <= 390
    x, y = markers(page, "winners")[1]
    before, touch = page.evaluate("[scrollY, $('scatter').layout.yaxis.range]"), page.context.new_cdp_session(page)
    touch.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": x, "y": y}]})
    for step in range(1, 6):
        touch.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [{"x": x, "y": y - 20 * step}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"scrollY > {before[0] + 40}", timeout=5000)
    assert page.evaluate("$('scatter').layout.yaxis.range") == before[1]


@pytest.mark.parametrize("desktop", [True, False])
def test_a_winners_marker_chooses_it_in_a_dense_front(opened, tmp_path, desktop):
    run = estimated_run(tmp_path)
    for arch in run.results.winners:
        measure(run, arch, run.figures(arch)["latency"])
    page = opened(published(run), desktop=desktop)
    press = page.mouse.click if desktop else page.touchscreen.tap
    for number in (2, 3, 1):
        x, y = markers(page, "winners")[number - 1]
        press(x + 2, y - 2)
        expect(page.locator("#chosen-title")).to_have_text(f"Winner {number}")
    press(*markers(page, "front")[100])
    expect(page.locator("#chosen-title")).to_have_text("A network of the front")


def test_a_double_click_resets_the_zoom_and_chooses_nothing(opened, estimated):
    page = opened(estimated, desktop=True)
    page.evaluate("Plotly.relayout($('scatter'), { 'xaxis.range': [3, 10] })")
    page.mouse.dblclick(*markers(page, "winners")[1])
    page.wait_for_function("$('scatter')._fullLayout.xaxis.range[0] < 2")
    page.wait_for_timeout(600)
    assert page.inner_text("#chosen-title") == "Winner 1"


def test_the_headline_follows_the_choice_and_moves_nothing(opened, trained):
    page = opened(trained)
    top = page.evaluate("$('budgets').offsetTop")
    for table, row, subject in (("winners", 2, "Winner 3 "), ("front", 5, "This network was not built")):
        page.locator(f"#{table} tbody tr").nth(row).click()
        assert page.inner_text("#verdict").startswith(subject)
        assert page.evaluate("$('budgets').offsetTop") == top


def test_each_figure_says_how_far_to_trust_it(opened, estimated):
    figure = opened(estimated).locator("#chosen-figures details", has_text="top1_pred")
    figure.locator("summary").click()
    assert figure.inner_text().split() == ["top1_pred", "80", "%", "predicted", "An", "estimate."]


def test_the_architecture_can_be_copied(opened, estimated):
    page = opened(estimated, desktop=True)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy the architecture").click()
    assert page.inner_text("#arch") == page.evaluate("navigator.clipboard.readText()") == CELLS[0]


def test_an_unfinished_run_says_how_to_go_on(opened, tmp_path):
    run = searched(tmp_path)
    run.results.finished = False
    page = opened(published(run))
    assert f"archfront resume {tmp_path}" in page.locator(".notice").first.inner_text()
    assert shlex.split(page.inner_text("#command"))[4] == CELLS[0]


def test_an_empty_front_offers_nothing(opened, tmp_path):
    page = opened(published(searched(tmp_path, max={"latency": 0.5})))
    assert "No network meets the constraints" in page.inner_text("main")
    assert page.locator("#command, #scatter, #front").count() == 0


def test_an_int8_run_gives_both_precisions(opened, tmp_path):
    run = trained_run(tmp_path, precision="int8")
    for arch in run.results.winners:
        built, trained = run.results.built[arch], run.results.trained[arch]
        run.results.built[arch] = built.model_copy(update={"float32_ms": 2 * built.this_machine_ms})
        in_int8 = {"int8_top1": {"onnxruntime": trained.top1}, "float32_top1": trained.top1 + 0.5}
        run.results.trained[arch] = trained.model_copy(update=in_int8)
    page = opened(published(run), desktop=True)
    assert re.search(r"2\.0 times as fast .* by -0\.5 points", page.inner_text("#int8"))
    assert re.search(r"(?s)top-1 in float32\s+90.5 %.*time in float32\s+18 ms", page.inner_text("#chosen-extras"))


def test_a_hundred_classes_show_the_worst_first(opened, tmp_path):
    run, classes = trained_run(tmp_path), [f"aquarium_fish_{number}" for number in range(100)]
    train(run, CELLS[0], wrong=103, images=1000, classes=classes)
    page = opened(published(run))
    assert page.locator("#classes td.measured").all_inner_texts() == ["80.0"] * 3 + ["90.0"] * 9
    assert page.inner_text("#confusion-note").startswith("The 12 most confused of 100 classes")


def test_a_reference_model_is_named_on_hover(opened, estimated):
    page = opened(estimated, desktop=True)
    page.mouse.move(*markers(page, "timm")[1])
    expect(page.locator("#scatter .hovertext")).to_contain_text("efficientnet_b0")


def test_after_back_the_controls_show_what_is_applied(opened, trained):
    page = opened(trained, desktop=True)
    budget(page, "latency").fill("4")
    page.select_option("#y", label="test top-1")
    expect(page.locator("#scatter .ytitle")).to_contain_text("test top-1")
    count, slider = page.inner_text("#count"), page.get_by_role("slider", name="latency").input_value()
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#scatter .ytitle")).to_contain_text("test top-1")
    assert page.locator("#y option:checked").text_content() == "test top-1"
    assert budget(page, "latency").input_value() == "4"
    assert page.get_by_role("slider", name="latency").input_value() == slider
    assert (page.inner_text("#count"), page.inner_text("#chosen-title")) == (count, "Winner 2")


def test_the_keyboard_keeps_its_place(opened, estimated):
    page = opened(estimated, desktop=True)
    heading, rows = page.locator("#front th button", has_text="latency"), page.locator("#front tbody tr")
    heading.focus()
    for first in ("1.2\nspread 2%", "9\nspread 2%"):
        page.keyboard.press("Enter")
        assert rows.first.locator("td").last.inner_text() == first
        expect(heading).to_be_focused()
    rows.nth(3).press("Enter")
    assert shlex.split(page.inner_text("#command"))[4] == CELLS[3]
    expect(rows.nth(3)).to_be_focused()
    page.locator("#more").press("Enter")
    expect(rows.nth(15)).to_be_focused()


def test_a_thousand_classes_with_hostile_names(opened, tmp_path):
    run = trained_run(tmp_path)
    classes = [f"{number} {HOSTILE}" for number in range(1000)]
    train(run, CELLS[0], wrong=1005, images=3000, classes=classes, file="<script>alert({})</script>" + "w" * 200)
    run.results.trained[CELLS[200]].answers = None
    page = opened(published(run))
    assert page.locator("#answered option").all_text_contents() == ["Winner 1", "Winner 3"]
    first = page.locator("#classes tbody tr").first.locator("td").all_text_contents()
    assert first == [classes[0], "33.3", "3", f"{classes[1]} (2)"]
    assert page.locator("#confusion tbody tr").count() == 12
    assert page.locator("#confusion tbody tr").last.locator("td").all_inner_texts()[-2:] == ["2", "1"]
    assert page.locator("#mistakes img").evaluate_all("all => all.map((image) => image.naturalWidth)") == [96] * 8
    assert "<script>alert(0)</script>" in page.inner_text("#mistakes")
    page.click("#more-classes")
    page.click("#more-classes")
    assert page.locator("#classes tbody tr").count() == 1000
    page.select_option("#answered", label="Winner 3")
    assert page.locator("#classes tbody td").all_inner_texts()[:4] == ["cat", "70.0", "50", "dog (15)"]
