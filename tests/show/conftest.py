import shutil

import pytest
from browsing import OpenReport
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser):
    """Opens a report, and checks at the end that it raised no error and fetched nothing."""
    reports = []

    def open_report(path, **settings):
        reports.append(OpenReport(browser.new_page(offline=True, **settings), path))
        return reports[-1]

    yield open_report
    for report in reports:
        report.page.close()
        assert report.faults == []
        assert [url for url in report.requests[1:] if not url.startswith("data:")] == []
