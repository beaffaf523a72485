"""`devices`."""

import json
from dataclasses import asdict

from skerry.cli import options


def devices(as_json: options.AsJson = False) -> None:
    """List the devices that this machine offers, and why the others are missing."""
    from skerry.cli import tables
    from skerry.worker.devices import survey

    offers = [asdict(offer) for offer in survey()]
    if as_json:
        print(json.dumps(offers, indent=2))
    else:
        tables.show_devices(offers)
