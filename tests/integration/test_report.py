"""report.html in real Chromium."""

import shutil
from urllib.parse import unquote, urlparse

import pytest
from playwright.sync_api import expect
from support import finished_runs
from support.finished_runs import (
    DEVICE_NAME,
    FRAME_COUNT,
    get_clicks,
    write_finished_run,
    write_source,
)
from support.synthetic_data import write_davis

from vosflow.outputs.report import page as report_page

OBJECT_NAME = "</script><b>{{ 7*7 }}\"'"
VIDEO_NAME = "a <b> #1 & 50% é?"


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    """One video, with markup in its name and in an object's name."""
    root = tmp_path_factory.mktemp("report")
    clicks = get_clicks(("disc", OBJECT_NAME))
    write_finished_run({"input": write_source(root / VIDEO_NAME), "out": root, "clicks": clicks})
    return root / "default"


@pytest.fixture
def report(page, run_directory):
    open_report(page, run_directory)
    return page


def open_report(page, run_directory, fragment=""):
    page.goto((run_directory / "report.html").as_uri() + fragment)
    expect(page.locator("#viewer")).to_be_visible()


def expect_frame(page, frame):
    expect(page.locator("#position")).to_contain_text(f"frame {frame:05d}")


def test_header_gives_the_event_count_and_the_device(report):
    expect(report.locator("#headline")).to_have_text("2 events to check.")
    expect(report.locator("#devices dd")).to_have_text(DEVICE_NAME)
    expect(report.locator("#outline-legend")).not_to_contain_text("ground truth")


def test_links_lead_to_the_overlay_and_the_csv(report, run_directory):
    expected = {"Overlay": f"overlays/{VIDEO_NAME}.mp4", "CSV": f"tracks/{VIDEO_NAME}.csv"}
    for label, name in expected.items():
        url = report.get_by_role("link", name=label, exact=True).evaluate("link => link.href")
        assert unquote(urlparse(url).path) == str(run_directory / name)
        assert (run_directory / name).is_file()


def test_user_text_stays_text(report):
    expect(report.locator("#video-name")).to_have_text(VIDEO_NAME)
    expect(report.locator("#timelines .object").last).to_have_text(OBJECT_NAME)
    expect(report.locator("#events .card").first).to_contain_text(OBJECT_NAME)
    assert report.locator("b").count() == 0


def test_each_event_has_one_card_with_the_frame_and_the_competing_mask(report):
    cards = report.locator("#events .card")
    expect(cards).to_have_count(2)
    expect(cards.first).to_contain_text("frames 00004–00006")
    expect(cards.first).to_contain_text("Frame 00004: ")
    expect(cards.first).to_contain_text("detection score of 0.31 is below")
    expect(cards.first.locator("image")).to_have_count(1)
    # The square is 28 pixels wide, and has moved 8 pixels to the left by frame 4.
    box = cards.first.locator("[data-role=rejected]").evaluate(
        "path => { const box = path.getBBox(); return [box.x, box.y, box.width, box.height] }"
    )
    assert box == [82, 56, 27, 27]
    cards.last.click()
    expect_frame(report, 11)


def test_object_without_a_mask_has_a_row_and_an_explained_candidate(report):
    expect_frame(report, 4)
    expect(report.locator("#frame-status tbody tr").last).to_contain_text("occluded")
    expect(report.locator("#candidates .rejected .decisive")).to_have_text("0.31")
    expect(report.locator("#frame-layer [data-role=rejected]")).to_have_count(1)
    report.get_by_text("What the scores mean").click()
    explained = report.locator("#candidates-panel dt").all_inner_texts()
    assert set(report.locator("#candidates th[title]").all_inner_texts()) < set(explained)


def test_candidate_is_listed_under_the_object_that_received_it(page, tmp_path, monkeypatch):
    tracks, candidates = finished_runs.build_tables(FRAME_COUNT, has_events=False)
    candidates.selection.object[:] = 3 - candidates.selection.assigned
    monkeypatch.setattr(finished_runs, "build_tables", lambda *_: (tracks, candidates))
    config = {"out": tmp_path, "clicks": get_clicks(), "outputs.overlay": False}
    write_finished_run(config | {"input": write_source(tmp_path / "clip")})
    open_report(page, tmp_path / "default")
    expect(page.locator("#candidates .selected .object")).to_have_text(["disc", "square"])


@pytest.mark.parametrize("viewport_width", [1280, 2560])
def test_timeline_label_of_two_words_is_not_truncated(report, viewport_width):
    report.set_viewport_size({"width": viewport_width, "height": 800})
    overflow_width = report.locator("#timelines .object").first.evaluate(
        """label => {
            label.lastChild.textContent = "middle cup";
            const elements = [label, ...label.children];
            return Math.max(...elements.map(item => item.scrollWidth - item.clientWidth));
        }"""
    )
    assert overflow_width == 0


def test_status_table_shows_every_row_and_never_shrinks(page, tmp_path):
    clicks = [*get_clicks(), *({"object": f"extra {x}", "points": [x, 3]} for x in (3, 9, 15))]
    config = {"out": tmp_path, "clicks": clicks, "outputs.overlay": False}
    write_finished_run(config | {"input": write_source(tmp_path / "clip")})
    open_report(page, tmp_path / "default")
    panel, heights = page.locator("#frame-status"), []
    for frame in range(5, 9):
        assert panel.evaluate("panel => panel.scrollHeight - panel.clientHeight") == 0
        heights.append(panel.bounding_box()["height"])
        page.keyboard.press("ArrowRight")
        expect_frame(page, frame)
    assert heights == sorted(heights)


def test_overlay_plays_and_the_timelines_follow(report):
    report.get_by_role("button", name="Play").click()
    report.wait_for_function("() => document.querySelector('video').ended")
    expect_frame(report, FRAME_COUNT - 1)
    strip = report.locator(".strip").first
    playhead_left = strip.locator(".playhead").bounding_box()["x"] - strip.bounding_box()["x"]
    assert playhead_left / strip.bounding_box()["width"] == pytest.approx(15.5 / 16, abs=0.01)


def test_click_on_a_timeline_seeks_the_overlay(report):
    report.wait_for_function("() => document.querySelector('video').videoWidth == 128")
    strip = report.locator(".strip").first
    strip.click(position={"x": strip.bounding_box()["width"] * 9.5 / FRAME_COUNT, "y": 5})
    expect_frame(report, 9)
    assert int(24 * report.locator("video").evaluate("video => video.currentTime")) == 9


def test_keyboard_steps_through_frames_and_events(report):
    for key, frame in ("ArrowRight", 5), ("n", 11), ("ArrowLeft", 10), ("p", 4), ("p", 11):
        report.keyboard.press(key)
        expect_frame(report, frame)
    expect(report.locator(".strip [data-status=occluded]")).to_have_count(1)
    report.keyboard.press("+")
    expect(report.locator(".strip [data-status=occluded]")).to_have_count(0)


def test_plots_show_each_object(report):
    expect(report.locator("#speed .curve")).to_have_count(2)
    expect(report.locator("#speed .value-axis span").last).to_have_text("50")  # 48 px/s
    disc_path = report.locator("#trajectories .curve").first
    assert disc_path.evaluate("path => path.getTotalLength()") == pytest.approx(2 * 15)


def test_copy_of_the_page_alone_still_explains_events(page, run_directory, tmp_path):
    shutil.copy(run_directory / "report.html", tmp_path)
    open_report(page, tmp_path)
    expect(page.locator("#overlay-note")).to_be_visible()
    expect(page.locator("#frame-layer image")).to_have_count(1)
    expect(page.locator("#events .card")).to_have_count(2)


def test_videos_beyond_the_size_limit_load_on_demand(page, tmp_path, monkeypatch):
    monkeypatch.setattr(report_page, "MAX_EMBEDDED_BYTES", 0)
    dataset = write_davis(tmp_path / "davis", ("first", "second", "third"), FRAME_COUNT)
    config = {"input": dataset, "out": tmp_path, "outputs.overlay": False}
    write_finished_run(config | {"videos": ["second"]})
    write_finished_run(config | {"videos": ["first", "third"]}, has_events=False)
    open_report(page, tmp_path / "default", "#video=third&frame=2")
    assert page.locator("script[type='text/plain']").count() == 0
    expect(page.locator("#headline")).to_have_text("2 events to check, in 1 of 3 videos.")
    expect(page.locator("#events-title")).to_contain_text("Nothing was flagged")
    expect_frame(page, 2)

    page.locator("#top-events .card").first.click()
    expect(page.locator("#video-name")).to_have_text("second")
    expect(page.locator("#events [data-role='ground truth']")).to_have_count(2)
    expect(page.locator("#outline-legend")).to_contain_text("ground truth")

    names = page.locator("#videos tbody tr:visible .name")
    expect(names).to_have_text(["second", "first", "third"])
    page.get_by_role("button", name="Video", exact=True).click()
    expect(names).to_have_text(["first", "second", "third"])
    page.get_by_label("Filter videos by name").fill("IRS")
    expect(names).to_have_text(["first"])

    (tmp_path / "default/report/first.js").unlink()
    names.click()
    expect(page.locator("#load-error")).to_contain_text("report/first.js is missing")


def test_failed_video_and_a_result_without_report_files_are_listed(page, tmp_path):
    config = {"out": tmp_path, "clicks": get_clicks(), "outputs.overlay": False}
    write_finished_run(config | {"input": write_source(tmp_path / "earlier")})
    shutil.rmtree(tmp_path / "default/report")
    config["input"] = write_source(tmp_path / "later")
    write_finished_run(config, has_events=False, errors={"broken": "<b>truncated</b>"})
    open_report(page, tmp_path / "default")
    expect(page.locator("#failures li")).to_have_text("broken: <b>truncated</b>")
    expect(page.locator("#video-name")).to_have_text("earlier")
    expect(page.locator("#events .card")).to_have_count(2)
