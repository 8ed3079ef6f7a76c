"""What the tests of pages in Chromium share."""

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}

# A selector that begins with `native=` is the browser's to match. Playwright's own engine looks for shadow roots in
# every element, which on a whole report takes ten times as long.
NATIVE_ENGINE = """{
    query: (root, selector) => root.querySelector(selector),
    queryAll: (root, selector) => [...root.querySelectorAll(selector)],
}"""


def panel_of(page):
    return page.locator("native=aside").filter(visible=True)
