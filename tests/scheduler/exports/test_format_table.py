from skerry.schema.export_formats import FORMATS, Destination, Format
from tests.support.api import open_api


def test_one_entry_gives_a_format_its_file_name_and_its_line_in_the_page(tmp_path, monkeypatch):
    entry = Format("tsv", "storage.export.spreadsheet", "text/plain", (".tsv",), "TSV", "Tabs")
    monkeypatch.setitem(FORMATS, "tsv", entry)

    with open_api(tmp_path) as api:
        tables = api.http.get("/web/tables.js")

    assert Destination.checked(tmp_path / "rows.tsv").format == entry
    assert tables.headers["Content-Type"].startswith("text/javascript")
    line = '{"format": "tsv", "name": "TSV", "use": "Tabs", "only": null, "several": null}'
    assert line in tables.text
    assert '"format": "videos"' not in tables.text  # It has no title.
