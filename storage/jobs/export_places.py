"""The places that jobs export to, and the order in which they may.

A job draws its turn when it is stored, so no clock decides which of two is the newer.
"""

from sqlalchemy import Connection, update

from skerry.storage.db.database import insert_new
from skerry.storage.tables import ExportPlaceRow


def draw_turn(connection: Connection, place: str) -> int:
    connection.execute(insert_new(connection, ExportPlaceRow).values(place=place))
    drawing = update(ExportPlaceRow).where(ExportPlaceRow.place == place)
    drawing = drawing.values(drawn=ExportPlaceRow.drawn + 1)
    return connection.execute(drawing.returning(ExportPlaceRow.drawn)).scalar_one()
