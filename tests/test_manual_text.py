"""What the manual's text points to exists: pages, headings, files and options."""

import os
import re
from functools import cache
from pathlib import Path

import pytest
from manual_blocks import PAGES, ROOT, blocks, prose, read

from drivesim.cli.arguments import parser

OPTION = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")
COMMANDS = next(action for action in parser()._actions if action.dest == "command").choices


def links(page):
    """Each as a path from the root, and an anchor."""
    for target in re.findall(r"\]\((?!https://)([^)]+)\)", re.sub("`[^`]*`", "", prose(page))):
        file, _, anchor = target.partition("#")
        yield Path(os.path.normpath(Path(page).parent / file)).as_posix() if file else page, anchor


@cache
def anchors(page):
    """As GitHub makes them."""
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall("^#+ (.*)", prose(page), re.M)
    }


def options_of(command):
    return set(COMMANDS[command]._option_string_actions)


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    assert [file for file, _ in links(page) if not (ROOT / file).exists()] == []
    assert [(file, anchor) for file, anchor in links(page) if anchor and anchor not in anchors(file)] == []


def test_the_readme_lists_every_page():
    assert set(PAGES) - {file for file, _ in links("README.md")} == {"README.md"}


@pytest.mark.parametrize("page", PAGES)
def test_the_files_that_are_named_exist(page):
    named = re.findall(
        r"(?<![\w/])(?:agents|benchmarks|configs|drivesim|scenes|sensors|tests)/[\w/*-]+\.\w+", read(page)
    )
    assert [name for name in named if not any(ROOT.glob(name))] == []


def test_the_pages_that_the_source_names_exist():
    files = [path for end in ("py", "toml") for path in ROOT.glob(f"[a-z]*/**/*.{end}")]
    named = {page for path in files for page in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert named and named <= set(PAGES)


@pytest.mark.parametrize("page", PAGES)
def test_synopses_and_commands_in_sentences_have_real_options(page):
    synopses = [block.text for block in blocks(page) if block.language == "text" and block.text.startswith("drivesim ")]
    usages = [usage for text in synopses for usage in re.split("^drivesim ", text, flags=re.M)[1:]]
    for usage in [*usages, *re.findall(r"`drivesim ([a-z][^`]*)`", prose(page))]:
        assert set(OPTION.findall(usage)) <= options_of(usage.split()[0]), usage


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_on_the_page_of_the_command_line(command):
    text = read("docs/command-line.md")
    assert f"drivesim {command} " in text
    assert options_of(command) - set(OPTION.findall(text)) <= {"-h", "--help", "--output"}


@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_of_help_parse(command):
    usage, *lines = COMMANDS[command].format_help().splitlines()
    assert usage.startswith(f"usage: drivesim {command} ")
    for words in (line.split() for line in lines if line.startswith("  drivesim ")):
        assert parser().parse_args(words[1:]).command == command
