"""What monitoring needs and no job's row can tell."""

from sqlalchemy import BigInteger
from sqlalchemy.orm import Mapped, mapped_column

from skerry.storage.tables.columns import Base, Serial, project_column


class CounterRow(Base):
    """An amount added to a counter. The counter is the sum of its rows."""

    __tablename__ = "tallies"

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    project: Mapped[str] = project_column()
    counter: Mapped[str]
    device: Mapped[str]
    label: Mapped[str]
    millionths: Mapped[int] = mapped_column(BigInteger)


class BeatRow(Base):
    __tablename__ = "beats"

    host: Mapped[str] = mapped_column(primary_key=True)
    seen: Mapped[float]  # Unix time on the database's clock.
