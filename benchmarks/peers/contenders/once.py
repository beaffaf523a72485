"""A bare script, which loads the model and one photo, writes its row and ends."""

from pathlib import Path

from benchmarks.peers.contenders import turns, works


def main() -> None:
    once = turns.options()["once"]
    row = turns.lines(works.load(turns.options(), tuned=True), once["file"])
    Path(once["out"], "rows.jsonl").write_text(row)


if __name__ == "__main__":
    main()
