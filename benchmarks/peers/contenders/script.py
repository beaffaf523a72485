"""A plain script: one process, one loop, and the libraries' own threads."""

from pathlib import Path

from benchmarks.peers.contenders import turns, works


def main() -> None:
    work = works.load(turns.options(), tuned=False)

    def turn(paths: list[str], out: Path) -> float:
        with (out / "rows.jsonl").open("w") as file:
            return turns.write(work, paths, file)

    turns.serve(turn)


if __name__ == "__main__":
    main()
