"""Reading a page as a person would, and the tables whose reports the tests read."""

import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np

from tests.projects import churners

SCRIPT = "<script>alert(1)</script>"
IMAGE = '"><img src=x.png onerror=alert(1)>'
CHINESE = "客户最近十二个月的平均消费金额" * 2
GONE, STAYED = "<b>gone</b>", "&amp; \\N"


def hostile_churners(rows, **options):
    frame = churners(rows, **options)
    frame["plan"] = frame["plan"].replace({"basic": "<i>x</i>", "gold": "北京"})
    frame["churn"] = frame["churn"].map({"yes": GONE, "no": STAYED})
    frame["member"] = np.where(frame["age"] % 2, "yes", "no")
    return frame.rename(columns={"age": SCRIPT, "plan": IMAGE, "spend": CHINESE})


class Page(HTMLParser):
    def __init__(self, path_or_text):
        super().__init__()
        self.source = path_or_text if "<html" in path_or_text else Path(path_or_text).read_text()
        self.tags, self.headings, self._pieces = set(), [], []
        self.feed(re.sub("<style>.*?</style>", "", self.source, flags=re.S))
        self.text = "".join(self._pieces)
        assert not re.search(r"\b(nan|inf|None|False)\b(?! was)", self.source), "a value leaked into the page"

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self._start = len(self._pieces)

    def handle_endtag(self, tag):
        if tag in ("h2", "h3"):
            self.headings.append("".join(self._pieces[self._start :]))
        if tag not in ("b", "code"):
            self._pieces.append(" ")

    def handle_data(self, data):
        self._pieces.append(data)


def report_of(folder, *arguments):
    return Page(folder.run("report", *arguments)["report"])
