"""The manual builds as a site that has a search and needs no other host."""

import re
import shutil
import subprocess
import sys

from tests.support.paths import ROOT


def test_the_navigation_has_every_page():
    listed = re.findall(r"- (\S+\.md)$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE)

    assert sorted(ROOT / "docs" / name for name in listed) == sorted(ROOT.glob("docs/**/*.md"))


def test_the_site_builds_strictly_and_stands_alone(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "mkdocs.yml", tmp_path)
    command = [sys.executable, "-m", "zensical", "build", "--strict"]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    assert done.returncode == 0, done.stdout + done.stderr
    site = tmp_path / "build/site"
    html = "".join(page.read_text(encoding="utf-8") for page in site.rglob("*.html"))
    assert re.findall(r'<(?:script|link|img)\b[^>]*(?:src|href)="(?:\w+:)?//[^"]*', html) == []
    assert "```" not in html
    assert "reference/ops.html#median_blur" in (site / "search.json").read_text(encoding="utf-8")
