"""A page object that drives the annotator with the mouse and keyboard, as a user would."""

import re
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect

from support.annotator_fakes import HEIGHT, TIMEOUT_SECONDS, WIDTH

READ_PIXEL = "(canvas, [x, y]) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"

expect.set_options(timeout=1000 * TIMEOUT_SECONDS)


class AnnotatorPage:
    def __init__(self, page, url):
        self.page = page
        self.timeout_ms = 1000 * TIMEOUT_SECONDS
        self.canvas = page.get_by_role("application", name="Video frame")
        self.message = page.locator("#message")
        self.object_names = page.locator("#object-list .object-name")
        self.run_status = page.locator("#run-status")
        self.save_status = page.locator("#save-status")
        page.goto(url)
        self.wait_until_idle()

    def wait_until_idle(self):
        """Wait until every edit is saved and its mask is drawn."""
        expect(self.canvas).to_have_attribute("aria-busy", "false", timeout=self.timeout_ms)

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def click_button(self, name):
        self.get_button(name).click()
        self.wait_until_idle()

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.wait_until_idle()

    def fill_field(self, label, text):
        self.page.get_by_role("textbox", name=label).fill(text)
        self.press_keys("Enter")

    def expect_frame(self, frame):
        expect(self.canvas).to_have_attribute("data-frame", str(frame))

    def go_to_frame(self, frame):
        self.fill_field("Frame", str(frame))
        self.expect_frame(frame)

    def convert_to_screen(self, point):
        """Return the page position of a frame position, in the fitted view."""
        box = self.canvas.bounding_box()
        scale = min(box["width"] / WIDTH, box["height"] / HEIGHT)
        center = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
        return (center + scale * (np.array(point) - (WIDTH / 2, HEIGHT / 2))).tolist()

    @contextmanager
    def hold_key(self, key):
        if key:
            self.page.keyboard.down(key)
        yield
        if key:
            self.page.keyboard.up(key)

    def click_at(self, point, modifier=None, should_wait=True):
        with self.hold_key(modifier):
            self.page.mouse.click(*self.convert_to_screen(point))
        if should_wait:
            self.wait_until_idle()

    def drag(self, start, end, modifier=None):
        with self.hold_key(modifier):
            self.page.mouse.move(*self.convert_to_screen(start))
            self.page.mouse.down()
            self.page.mouse.move(*self.convert_to_screen(end), steps=2)
            self.page.mouse.up()
        self.wait_until_idle()

    def read_color(self, point):
        """Return the RGB color that the canvas shows at a frame position."""
        box = self.canvas.bounding_box()
        x, y = self.convert_to_screen(point)
        return np.array(self.canvas.evaluate(READ_PIXEL, [x - box["x"], y - box["y"]])[:3])

    def is_tinted(self, point, image_color):
        return np.abs(self.read_color(point) - image_color).max() > 12

    def run_workflow(self):
        with self.page.expect_response("**/run/start"):
            self.get_button("Run").click()
        expect(self.run_status).to_contain_text(re.compile("Done|failed"), timeout=self.timeout_ms)
        assert self.run_status.inner_text().startswith("Done")
        self.wait_until_idle()
