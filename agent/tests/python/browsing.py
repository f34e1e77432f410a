"""Headless Chromium, for the reports and the lab. SCREENSHOTS names a folder to keep pictures in."""

import contextlib
import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

# The lowest contrast of any visible text, as WCAG 2 defines it, and that text.
LOWEST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const layer of layers) {
      canvas.fillStyle = layer;
      canvas.fillRect(0, 0, 1, 1);
    }
    const linear = (c) => (c <= 10 ? c / 3294.6 : ((c / 255 + 0.055) / 1.055) ** 2.4);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(linear);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) =>
    node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
  const hasText = (node) =>
    node.matches("select, [type=number], [type=text]") ||
    [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim());
  const contrast = (node) => {
    const ink = getComputedStyle(node)[node instanceof SVGElement ? "fill" : "color"];
    const [back, text] = [luminance(behind(node)), luminance([...behind(node), ink])];
    return [Math.max(back / text, text / back), node.outerHTML.slice(0, 200)];
  };
  const shown = [...document.querySelectorAll("main :not(title)")].filter((n) => n.checkVisibility());
  return shown.filter(hasText).map(contrast).sort((a, b) => a[0] - b[0])[0];
}"""

# Each element whose content is cut off, or can be seen only by scrolling inside it.
CLIPPED = """() => [...document.querySelectorAll("main :not(svg, svg *, input, select)")]
  .filter((node) => node.checkVisibility())
  .filter((node) => getComputedStyle(node).overflow !== "visible" || node.matches("td, th"))
  .filter((node) => node.scrollWidth > node.clientWidth + 1 || node.scrollHeight > node.clientHeight + 1)
  .map((node) => node.outerHTML.slice(0, 200))"""

MARKUP = "<img src=x onerror=alert(1)>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module", name="browser")
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@contextlib.contextmanager
def opened(browser, url):
    """A page that may load nothing from elsewhere, and must raise no error."""
    page, trouble = browser.new_page(), []
    own = (url.rpartition("/")[0], "data:", "blob:")
    page.on("request", lambda sent: sent.url.startswith(own) or trouble.append(sent.url))
    page.on("pageerror", lambda error: trouble.append(error))
    page.goto(url)
    yield page
    assert trouble == [] and page.locator("img").count() == 0
    page.close()


def check_looks(page, name):
    """Light and dark differ, no figure is broken, all text is easy to read, and all fits."""
    assert not re.search(r"NaN|\binf\b", page.inner_html("main"))
    backgrounds = set()
    for scheme, width in [("light", 1280), ("dark", 1280), ("light", 390), ("dark", 390)]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{scheme}-{width}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(CLIPPED) == [], width
        contrast, text = page.evaluate(LOWEST_CONTRAST)
        assert contrast >= 4.5, (scheme, text)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
