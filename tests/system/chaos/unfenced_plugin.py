"""Switches fencing off in the process that loads it: whoever once held a chunk may write it."""

from sqlalchemy import bindparam, update

from skerry.storage.queue import leases
from skerry.storage.tables import ChunkRow

leases._FENCED = update(ChunkRow).where(ChunkRow.id == bindparam("chunk"), bindparam("shown") > 0)
leases._RENEW = leases._FENCED.values(leases._PROLONGED)
