"""Reads the examples in the manual, so that tests can run them."""

import re

from support import ROOT


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
