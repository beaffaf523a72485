"""A hook for MkDocs, which does not know the words that mark a block for the tests."""

import re


def on_page_markdown(markdown, **_):
    markdown = re.sub(r"^(```\w+) test$", r"\1", markdown, flags=re.MULTILINE)
    return re.sub(r"^(```\w+) file=(\S+)$", r'\1 title="\2"', markdown, flags=re.MULTILINE)
