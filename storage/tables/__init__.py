"""The tables. docs/storage.md explains them to those who query them."""

from skerry.storage.tables.columns import Base as Base
from skerry.storage.tables.jobs import ChunkRow as ChunkRow
from skerry.storage.tables.jobs import ChunkState as ChunkState
from skerry.storage.tables.jobs import FilePieceRow as FilePieceRow
from skerry.storage.tables.jobs import FileRow as FileRow
from skerry.storage.tables.jobs import GraphRow as GraphRow
from skerry.storage.tables.jobs import JobRow as JobRow
from skerry.storage.tables.jobs import SkippedRow as SkippedRow
from skerry.storage.tables.jobs import SourceRow as SourceRow
from skerry.storage.tables.jobs import WorkerRow as WorkerRow
from skerry.storage.tables.plans import PlanRow as PlanRow
from skerry.storage.tables.results import ProvenanceRow as ProvenanceRow
from skerry.storage.tables.results import ResultRow as ResultRow
from skerry.storage.tables.results import ReusableRow as ReusableRow
from skerry.storage.tables.schedules import DatasetRow as DatasetRow
from skerry.storage.tables.schedules import DeferredFileRow as DeferredFileRow
from skerry.storage.tables.schedules import RunRow as RunRow
from skerry.storage.tables.schedules import ScheduleRow as ScheduleRow
from skerry.storage.tables.schedules import SeenFileRow as SeenFileRow
from skerry.storage.tables.tokens import TokenRow as TokenRow
from skerry.storage.tables.uploads import ModelRow as ModelRow
from skerry.storage.tables.uploads import UploadRow as UploadRow
from skerry.storage.tables.vitals import BeatRow as BeatRow
from skerry.storage.tables.vitals import TallyRow as TallyRow
from skerry.storage.tables.webhooks import DeliveryRow as DeliveryRow
