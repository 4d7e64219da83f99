"""The commands that a page of the docs shows."""

import re

from tests.harness.paths import ROOT


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def checkout_in(directory, *names):
    """A place to run them that has these parts of the checkout, so that what they write stays out of it."""
    for name in names:
        (directory / name).symlink_to(ROOT / name)
    return directory
