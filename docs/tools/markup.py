"""The pieces of Markdown that the generators share."""

import json
import re


def table(headings, rows):
    def line(cells):
        cells = (" ".join(cell.split()).replace("|", "&#124;") for cell in cells)
        return f"| {' | '.join(cells)} |"

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)])


def literal(value):
    return json.dumps(value) if isinstance(value, str) else repr(value)


def prose(text):
    """Plain text from the code. Outside code spans, `<` would open an HTML tag."""
    return re.sub(r"(`[^`]*`)|<", lambda found: found[1] or "&lt;", text or "")
