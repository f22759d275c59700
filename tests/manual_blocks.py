"""The manual's pages, and the fenced blocks in them."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PAGES = [path.relative_to(ROOT).as_posix() for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])]
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


class Block(NamedTuple):
    language: str
    text: str
    line: int  # of its opening fence

    @property
    def file(self):
        """A block that starts with a comment such as `# my_car.toml` is that file."""
        named = re.match(r"# (\S+\.(?:py|toml|csv))\n", self.text)
        return named and named[1]

    @property
    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines() if self.language == "sh" else []
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def read(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page):
    text = read(page)
    return [Block(*found.groups(), text.count("\n", 0, found.start()) + 1) for found in _FENCE.finditer(text)]


def prose(page):
    return _FENCE.sub("", read(page))
