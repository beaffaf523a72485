"""Switches fencing off in the process that loads it: whoever once held a chunk may write it."""

import sys

from sqlalchemy import bindparam, update

from skerry.storage import chunks, commits
from skerry.storage.tables import ChunkRow


def _ever_held(lease):
    return ChunkRow.id == lease.chunk_id


commits._FENCED = update(ChunkRow).where(ChunkRow.id == bindparam("chunk"), bindparam("shown") > 0)
_held = chunks.held
for _name, _module in list(sys.modules.items()):
    if _name.startswith("skerry.") and vars(_module).get("held") is _held:
        _module.held = _ever_held
