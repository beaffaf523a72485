"""`devices` and `doctor`."""

import json
from dataclasses import asdict

import typer

from skerry._internal.terminal import console, plain
from skerry.cli import options

_COLORS = {"ok": "green", "warning": "yellow", "failed": "red"}


def devices(as_json: options.AsJson = False) -> None:
    """List the devices that this machine offers, and why the others are missing."""
    from skerry.cli.tables import job_tables
    from skerry.worker.backends.devices import survey

    offers = [asdict(offer) for offer in survey()]
    if as_json:
        print(json.dumps(offers, indent=2))
    else:
        job_tables.show_devices(offers)


def doctor(as_json: options.AsJson = False) -> None:
    """Check the database, broker, devices, folders and service, and say how to fix them."""
    from skerry.scheduler.service.doctor import examine
    from skerry.schema.settings import Settings

    findings = examine(Settings.load())
    if as_json:
        print(json.dumps([asdict(finding) for finding in findings], indent=2))
    else:
        for finding in findings:
            console().print(f"{finding.status:8}", style=_COLORS[finding.status], end="")
            console().print(f"{finding.check:10}{plain(finding.detail)}", soft_wrap=True)
            if finding.fix:
                console().print(f"{'':18}{finding.fix}", style="bold", soft_wrap=True)
    raise typer.Exit(int(any(finding.status == "failed" for finding in findings)))
