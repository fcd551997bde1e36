"""A report, open in Chromium."""

import re

from playwright.sync_api import expect


class OpenReport:
    """Its methods speak of the last table that can be searched."""

    def __init__(self, page, path):
        self.page, self.faults, self.requests = page, [], []
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.on("console", lambda message: self.faults.append(message.text))
        page.on("request", lambda request: self.requests.append(request.url))
        page.goto(path.as_uri())
        for status in page.get_by_role("status").all():
            expect(status).to_have_text(re.compile("^Rows 1 to"))
        self.sheet = page.locator(".sheet").last

    @property
    def answer(self):
        return self.page.locator("h1").text_content()

    @property
    def status(self):
        return self.sheet.get_by_role("status").text_content()

    def listed(self, section):
        titles, texts = (self.page.locator(f"{section} {tag}") for tag in ("dt", "dd"))
        return dict(zip(titles.all_text_contents(), texts.all_text_contents(), strict=True))

    def column(self, title):
        at = self.sheet.locator("th").all_text_contents().index(title)
        return self.sheet.locator(f"td:nth-child({at + 1})").all_text_contents()

    def show_many(self):
        self.sheet.get_by_role("combobox").select_option("1000")

    def search(self, text):
        self.sheet.get_by_role("searchbox").fill(text)
        expect(self.sheet.get_by_role("status")).to_contain_text(f"“{text}”")

    def sort(self, title):
        self.sheet.get_by_role("button", name=title, exact=True).click()
        expect(self.sheet.locator(".busy")).to_have_count(0)
