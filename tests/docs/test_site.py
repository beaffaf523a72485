"""The manual builds as a site that has a search and needs no other host."""

import json
import re

from mkdocs.commands.build import build
from mkdocs.config import load_config

from tests.support.paths import ROOT


def test_the_site_builds_strictly_and_stands_alone(tmp_path):
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(tmp_path), strict=True))

    html = "".join(page.read_text(encoding="utf-8") for page in tmp_path.rglob("*.html"))
    index = json.loads((tmp_path / "search/search_index.json").read_bytes())
    assert re.findall(r'<(?:script|link|img)\b[^>]*(?:src|href)="(?:\w+:)?//[^"]*', html) == []
    assert "```" not in html
    assert "reference/ops.html#median_blur" in {entry["location"] for entry in index["docs"]}
