"""The annotator in real Chromium, with a fake network and a fake tracker."""

import csv
import re
import zipfile
from contextlib import ExitStack

import numpy as np
import pytest
from playwright.sync_api import expect
from support.annotator_fakes import (
    BLUE,
    COLORS,
    DOT,
    FRAME_COUNT,
    FRAME_RATE,
    HEIGHT,
    LOST_FRAME,
    RED,
    SHADOW,
    SPILL_FRAME,
    WIDTH,
    FakeWorkflow,
    create_session,
    get_center,
    get_mask,
    run_server,
    write_clip,
    write_label_mask,
)
from support.annotator_page import AnnotatorPage
from support.cli_runner import ONE_NETWORK

from vosflow.annotator.session import AnnotationSession
from vosflow.data.prompts_file import read_prompts_file
from vosflow.storage.result_file import read_result
from vosflow.structures import rle

BACKGROUND = 128, 128, 128
RED_AND_BLUE = [
    {"object": "red", "points": [get_center(RED)]},
    {"object": "blue", "points": [get_center(BLUE)]},
]


class Project:
    """A clip, its output directory, and the servers that a test starts on it."""

    def __init__(self, directory, page, exit_stack):
        self.clip = write_clip(directory / "clip")
        self.prompts_path = directory / "clip.prompts.yaml"
        self.run_directory = directory / "out/default"
        self.config = {
            "input": self.clip,
            "out": directory / "out",
            "frames": {"fps": FRAME_RATE},
            "outputs": {"overlay": False},
        }
        self.workflow = FakeWorkflow()
        self.page, self.exit_stack = page, exit_stack

    def run_from_command_line(self, **options):
        FakeWorkflow()(self.config | options)

    def start_server(self):
        session = create_session(self.config, self.workflow)
        self.url = self.exit_stack.enter_context(run_server(session)).url

    def stop_server(self):
        self.exit_stack.close()

    def open_annotator(self):
        self.start_server()
        return AnnotatorPage(self.page, self.url)

    def read_items(self):
        return read_prompts_file(self.prompts_path).prompts

    def read_result(self):
        return read_result(self.run_directory / "tracks/clip.h5")

    def read_csv_objects(self):
        rows = csv.DictReader((self.run_directory / "tracks/clip.csv").read_text().splitlines())
        return {(int(row["object"]), row["name"]) for row in rows}


@pytest.fixture
def project(tmp_path, page, monkeypatch):
    monkeypatch.setenv("VOSFLOW_CACHE", str(tmp_path / "user-cache"))
    with ExitStack() as exit_stack:
        yield Project(tmp_path, page, exit_stack)


@pytest.fixture
def tracked(project):
    """The annotator on a finished run of the objects red (id 1) and blue (id 2)."""
    project.run_from_command_line(clicks=RED_AND_BLUE)
    return project.open_annotator()


def test_real_workflow_stores_the_previewed_masks(project, page):
    session = AnnotationSession(project.config | ONE_NETWORK | {"frames": {"end": 3}})
    annotator = AnnotatorPage(page, project.exit_stack.enter_context(run_server(session)).url)
    # Loading the network and running the workflow can take minutes on a busy machine.
    annotator.timeout_ms *= 10
    annotator.click_at(get_center(BLUE))
    annotator.drag((95, 50), (135, 80), "Shift")
    annotator.click_at((120, 70))
    annotator.press_keys("o")
    annotator.click_at(get_center(DOT))
    previews, _ = session.get_masks(0, should_predict=True)
    annotator.run_workflow()
    result = project.read_result()
    for object_id, rectangle in (1, BLUE), (2, DOT):
        assert rle.encode(result.mask(0, object_id)) == previews[object_id]
        expected = [rle.encode(get_mask(rectangle))]
        assert rle.compute_iou([previews[object_id]], expected, result.shape) > 0.7
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Report").click()
    expect(popup.value.get_by_text("object 2").first).to_be_visible()


def test_exclude_click_refines_tracked_mask(project, tracked):
    spill = np.add(get_center(SHADOW, SPILL_FRAME), (0, 6))
    tracked.go_to_frame(SPILL_FRAME)
    assert tracked.is_tinted(spill, COLORS[SHADOW])
    tracked.click_at(get_center(SHADOW, SPILL_FRAME), "Shift")
    assert not tracked.is_tinted(spill, COLORS[SHADOW])
    tracked.run_workflow()
    assert np.array_equal(project.read_result().mask(SPILL_FRAME, 1), get_mask(RED, SPILL_FRAME))


def test_ids_survive_corrections_and_deletions(project):
    annotator = project.open_annotator()
    annotator.click_at(get_center(RED))
    annotator.click_button("Add object")
    annotator.click_at(get_center(BLUE))
    annotator.run_workflow()
    annotator.click_button("Select object 1")
    annotator.click_at((15, 25))
    annotator.run_workflow()
    assert project.read_csv_objects() == {(1, "object 1"), (2, "object 2")}
    assert np.array_equal(project.read_result().mask(1, 1), get_mask(RED, 1))

    annotator.click_button("Delete object 1")
    assert not annotator.is_tinted((35, 45), COLORS[RED])
    annotator.press_keys("o")
    annotator.click_at(get_center(DOT))
    annotator.run_workflow()
    assert project.read_csv_objects() == {(2, "object 2"), (3, "object 3")}


def test_arrow_keys_change_frame_after_selecting_object(project, tracked):
    tracked.click_button("Select blue")
    tracked.press_keys("ArrowRight")
    tracked.get_button("Select blue").focus()
    tracked.press_keys("ArrowRight", "ArrowDown", "ArrowRight", "ArrowLeft")
    tracked.page.get_by_role("combobox", name="Object to swap with").focus()
    tracked.press_keys("ArrowRight")
    tracked.expect_frame(3)
    tracked.fill_field("Frame", "99")
    tracked.expect_frame(FRAME_COUNT - 1)
    tracked.go_to_frame(2)
    tracked.click_at(get_center(BLUE, 2))
    assert [(item.object, item.frame) for item in project.read_items()] == [
        ("red", "00000"),
        ("blue", "00000"),
        ("blue", "00002"),
    ]


def test_renaming_mask_object_keeps_one_object(project, tmp_path):
    project.run_from_command_line(mask=write_label_mask(tmp_path / "mask.png", RED, BLUE))
    annotator = project.open_annotator()
    annotator.fill_field("Name", "007")
    annotator.fill_field("Class", "agent")
    annotator.go_to_frame(2)
    annotator.click_at(get_center(RED, 2))
    annotator.run_workflow()
    annotator.fill_field("Name", "2")
    expect(annotator.message).to_contain_text("already named 2")
    expect(annotator.page.get_by_role("textbox", name="Name")).to_have_value("007")
    annotator.page.reload()
    expect(annotator.object_names).to_have_text(["007", "2"])
    assert project.read_csv_objects() == {(1, "007"), (2, "2")}
    assert project.read_items()[0].class_name == "agent"


def test_command_line_prompts_survive_second_clip_and_prompts_file(project, tmp_path):
    project.prompts_path.write_text("prompts: [{object: dot, points: [24, 94]}]")
    mask = write_label_mask(tmp_path / "mask.png", RED)
    project.run_from_command_line(mask=mask, clicks=RED_AND_BLUE[1:])
    project.run_from_command_line(input=write_clip(tmp_path / "other"), clicks=RED_AND_BLUE)
    mask.unlink()
    annotator = project.open_annotator()
    expect(annotator.object_names).to_have_text(["1", "blue", "dot"])
    annotator.go_to_frame(2)
    annotator.click_at(get_center(RED, 2))
    annotator.run_workflow()
    assert project.read_csv_objects() == {(1, "1"), (2, "blue"), (3, "dot")}


def test_edit_in_outdated_tab_keeps_other_tabs_edits(project, page):
    outdated = project.open_annotator()
    blocked_requests = []
    page.route("**/heartbeat*", lambda route: blocked_requests.append(route))
    other = AnnotatorPage(page.context.new_page(), project.url)
    other.press_keys("o")
    other.click_at(get_center(BLUE))
    outdated.click_at(get_center(RED), should_wait=False)
    page.unroute("**/heartbeat*")
    expect(other.page.locator(".track .marker.prompt")).to_have_count(2)
    expect(outdated.object_names).to_have_text(["object 1", "object 2"])
    assert [item.id for item in project.read_items()] == [1, 2]


def test_edits_made_while_server_is_down_are_saved_after_restart(project):
    annotator = project.open_annotator()
    annotator.click_at(get_center(RED))
    annotator.press_keys("o")
    annotator.fill_field("Name", "blue")
    original_url = project.url
    project.stop_server()
    annotator.click_at(get_center(BLUE), should_wait=False)
    expect(annotator.save_status).to_contain_text("1 edit will be saved")
    project.start_server()
    expect(annotator.save_status).to_contain_text("Saved")
    assert project.url == original_url
    assert [item.object for item in project.read_items()] == ["object 1", "blue"]


def test_thin_drag_is_box_and_shift_drag_erases(project):
    annotator = project.open_annotator()
    annotator.drag((10, 35), (40, 35))
    [item] = project.read_items()
    assert (item.box, item.points) == ((10, 34, 40, 36), [])
    annotator.drag((30, 10), (60, 60), "Shift")
    [item] = project.read_items()
    assert (item.box, item.rle) == (None, rle.encode(get_mask((10, 20, 30, 50))))


def test_brush_eraser_and_point_removal(project):
    annotator = project.open_annotator()
    annotator.click_at(get_center(RED))
    annotator.click_at(get_center(SHADOW))
    annotator.click_at(get_center(SHADOW), "Control")
    assert len(project.read_items()[0].points) == 1
    annotator.press_keys("b", "]")
    annotator.drag((70, 10), (90, 10))
    annotator.click_button("Eraser")
    annotator.drag((5, 25), (45, 25))
    assert annotator.is_tinted((80, 10), BACKGROUND)
    assert not annotator.is_tinted((12, 25), COLORS[RED])
    annotator.run_workflow()
    mask = project.read_result().mask(0, 1)
    assert (mask[10, 80], mask[25, 25], mask[40, 25], mask[40, 46]) == (True, False, True, False)


def test_zoom_and_pan_keep_clicks_on_target(project, page):
    annotator = project.open_annotator()
    box = annotator.canvas.bounding_box()
    assert box["width"] * box["height"] > 0.5 * 1280 * 800
    zoom_level = annotator.get_button("Fit to window")
    fitted_text = zoom_level.inner_text()
    x, y = annotator.convert_to_screen(get_center(DOT))
    page.mouse.move(x, y)
    page.mouse.wheel(0, -300)
    expect(zoom_level).not_to_have_text(fitted_text)
    page.mouse.down(button="middle")
    page.mouse.move(x + 150, y - 100)
    page.mouse.up(button="middle")
    page.mouse.click(x + 150, y - 100)
    annotator.wait_until_idle()
    [item] = project.read_items()
    assert item.points[0] == pytest.approx(get_center(DOT), abs=0.5)
    assert item.crop is not None
    annotator.press_keys("f")
    expect(zoom_level).to_have_text(fitted_text)
    page.set_viewport_size({"width": 1800, "height": 1100})
    expect(zoom_level).not_to_have_text(fitted_text)


def test_marker_leaves_small_object_visible(project, page):
    page.set_viewport_size({"width": 800, "height": 400})  # about one screen pixel per pixel
    annotator = project.open_annotator()
    annotator.click_at(get_center(DOT))
    offsets = [(x, y) for x in (-2, 0, 2) for y in (-2, 0, 2)]
    colors = np.array([annotator.read_color(np.add(get_center(DOT), item)) for item in offsets])
    assert annotator.is_tinted(get_center(DOT), COLORS[DOT])
    assert (colors[:, :2] > (200, 90)).all(), "the dot shows through the red tint"
    assert (colors[:, 2] < 110).all()


def test_playback_draws_masks(tracked, page):
    tracked.get_button("Play").click()
    expect(tracked.canvas).not_to_have_attribute("data-frame", "0")
    tracked.press_keys("Space")
    expect(tracked.get_button("Play")).to_be_visible()
    paused_frame = int(tracked.canvas.get_attribute("data-frame"))
    expect(page.get_by_role("textbox", name="Frame")).to_have_value(f"{paused_frame:05d}")
    tracked.go_to_frame(FRAME_COUNT - 3)
    page.keyboard.press("Space")
    tracked.expect_frame(FRAME_COUNT - 1)
    expect(tracked.get_button("Play")).to_be_visible()
    assert tracked.is_tinted((48, 45), COLORS[RED])
    tracked.press_keys("m")
    assert not tracked.is_tinted((48, 45), COLORS[RED])


def test_undo_and_redo_show_their_change(project, tracked):
    tracked.click_button("Select blue")
    tracked.go_to_frame(9)
    tracked.click_at(get_center(BLUE, 9))
    tracked.press_keys("Home", "Shift+ArrowUp", "Control+z")
    expect(tracked.message).to_have_text("Undid: Included a point (blue, frame 00009)")
    tracked.expect_frame(9)
    expect(tracked.get_button("Select blue")).to_have_attribute("aria-current", "true")
    assert len(project.read_items()) == 2
    assert not tracked.is_tinted((105, 95), COLORS[BLUE])
    tracked.click_button("Redo")
    expect(tracked.message).to_contain_text("Redid")
    assert tracked.is_tinted((105, 95), COLORS[BLUE])
    tracked.click_button("Delete blue")
    tracked.click_button("Undo")
    assert [item.id for item in project.read_items()] == [1, 2, 2]


def test_hide_absent_and_swap(project, tracked):
    tracked.go_to_frame(2)
    tracked.click_button("Hide red")
    assert not tracked.is_tinted(get_center(RED), COLORS[RED])
    tracked.click_button("Show red")
    tracked.click_button("Absent here")
    assert not tracked.is_tinted(get_center(RED), COLORS[RED])
    expect(tracked.page.locator(".track .segment[data-status=absent]")).to_have_count(1)
    tracked.go_to_frame(3)
    tracked.click_at(get_center(RED, 3))
    tracked.go_to_frame(5)
    unswapped_color = tracked.read_color(get_center(BLUE))
    tracked.click_button("Swap from here")
    swapped_color = tracked.read_color(get_center(BLUE))
    assert np.abs(swapped_color - unswapped_color).max() > 30
    tracked.run_workflow()
    assert np.array_equal(tracked.read_color(get_center(BLUE)), swapped_color)
    result = project.read_result()
    assert not result.mask(2, "red").any()
    assert np.array_equal(result.mask(6, "red"), get_mask(BLUE, 6))
    tracked.click_button("Remove swap")
    assert np.array_equal(tracked.read_color(get_center(BLUE)), unswapped_color)


def test_swap_marker_has_an_opaque_background(tracked, page):
    tracked.go_to_frame(5)
    tracked.click_button("Swap from here")
    panel_color = page.locator("footer").evaluate("item => getComputedStyle(item).backgroundColor")
    marker = page.locator(".track .marker.swap").first
    expect(marker).to_have_css("background-color", panel_color)
    expect(marker).to_have_css("clip-path", "none")


def test_timeline_shows_scale_prompts_and_statuses(tracked, page):
    expect(page.locator(".tick", has_text="0:02.0")).to_be_visible()
    row = page.locator(".timeline-row", has_text="blue")
    lost_segment = row.locator(".segment[data-status=lost]")
    expect(lost_segment).to_have_attribute("title", "lost, frames 00008–00011")
    lost_segment.click(position={"x": 5, "y": 2})
    tracked.expect_frame(LOST_FRAME)
    expect(tracked.get_button("Select blue")).to_have_attribute("aria-current", "true")
    row.locator(".marker.prompt").click()
    tracked.expect_frame(0)


def test_next_names_object_and_reason(tracked):
    tracked.click_button("Next event")
    tracked.expect_frame(SPILL_FRAME)
    expect(tracked.message).to_contain_text(re.compile(r"^red, frame 00004: .*confidence"))
    tracked.press_keys("n")
    tracked.expect_frame(LOST_FRAME)
    expect(tracked.message).to_contain_text(re.compile(r"^blue, frames 00008–00011: \w+"))
    tracked.click_at(get_center(BLUE, LOST_FRAME))
    expect(tracked.page.locator("#review-summary")).to_have_text("1 flagged event to check")
    tracked.press_keys("n", "n")
    tracked.expect_frame(SPILL_FRAME)


def test_next_brings_the_object_into_a_zoomed_view(tracked):
    def read_center_color():
        return tracked.read_color((WIDTH / 2, HEIGHT / 2))

    zoom_level = tracked.get_button("Fit to window")
    fitted_text = zoom_level.inner_text()
    tracked.click_button("Select blue")
    tracked.press_keys("m", *"+" * 4)
    assert tuple(read_center_color()) == pytest.approx(BACKGROUND, abs=12)
    tracked.press_keys("n")
    assert tuple(read_center_color()) == pytest.approx(COLORS[RED], abs=12)
    tracked.press_keys("n")  # blue has no mask there
    expect(zoom_level).to_have_text(fitted_text)


def test_progress_survives_reload_then_cancel_and_failure(project, page):
    annotator = project.open_annotator()
    project.workflow.resume_event.clear()
    annotator.click_at(get_center(RED), should_wait=False)
    page.keyboard.press("Control+Enter")
    expect(annotator.run_status).to_contain_text("40%")
    annotator.go_to_frame(3)
    page.reload()
    annotator.expect_frame(3)
    expect(annotator.run_status).to_have_text("40% · detections · about 75 s left")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "0.4")
    annotator.click_button("Cancel")
    expect(annotator.run_status).to_contain_text("Cancelled")
    project.workflow.error = "<b>no space</b>"
    project.workflow.resume_event.set()
    annotator.click_button("Run")
    expect(annotator.run_status).to_have_text("The run failed: <b>no space</b>")


def test_output_links(project, page):
    project.config["outputs"] = {"exports": ["mots", "binary"]}
    project.run_from_command_line(clicks=RED_AND_BLUE)
    project.open_annotator()
    links = page.get_by_role("navigation", name="Outputs").get_by_role("link")
    expect(links).to_have_text(["Overlay", "CSV", "Report", "Masks (zip)", "binary (zip)", "mots"])
    for link in links.all():
        assert page.request.get(project.url + link.get_attribute("href")).ok
    with page.expect_download() as download:
        page.get_by_role("link", name="Masks").click()
    assert len(zipfile.ZipFile(download.value.path()).namelist()) == FRAME_COUNT


def test_user_text_stays_text(project, tracked, page):
    name = "<img src=x onerror=alert(1)>'\": #{}"
    tracked.fill_field("Name", name)
    tracked.press_keys("n")
    expect(tracked.message).to_contain_text(name)
    expect(page.locator("#event-list")).to_contain_text(name)
    expect(page.locator("#timeline")).to_contain_text(name)
    assert page.locator("img").count() == 0
    assert project.read_items()[0].object == name


def test_keyboard_only_annotation(project, page):
    annotator = project.open_annotator()
    focused_names = []
    for _ in range(11):
        page.keyboard.press("Tab")
        focused_names.append(
            page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText")
        )
    assert focused_names == [
        *("Shortcuts", "Click", "Brush", "Eraser", "Pan", "Masks"),
        *("Zoom out", "Fit to window", "Zoom in", "Video frame", "Add object"),
    ]
    annotator.press_keys("Shift+Tab", *"l" * 12, *"k" * 8, "Enter", "F2")
    page.keyboard.type("blue box")
    annotator.press_keys("Enter", "?")
    [item] = project.read_items()
    x, y = item.points[0]
    assert (item.object, get_mask(BLUE)[int(y), int(x)]) == ("blue box", True)
    expect(page.get_by_role("dialog", name="Shortcuts")).to_contain_text("Play or pause")
    page.keyboard.press("Escape")
    unnamed_control = re.compile(r"- (button|textbox|slider|combobox|link)(?! \")")
    assert not unnamed_control.search(page.locator("body").aria_snapshot())
