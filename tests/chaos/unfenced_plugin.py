"""Switches fencing off in the process that loads it: whoever once held a chunk may write it."""

import sys

from skerry.storage import chunks
from skerry.storage.tables import ChunkRow


def _ever_held(lease):
    return ChunkRow.id == lease.chunk_id


_held = chunks.held
for _name, _module in list(sys.modules.items()):
    if _name.startswith("skerry.") and vars(_module).get("held") is _held:
        _module.held = _ever_held
