"""The SQL views `tracks` and `events`."""

from sqlalchemy import text

from tests.support.counted import event, frame, stored_job


def test_the_views_have_each_box_of_a_track_and_each_event(database):
    left = event("door", "leave", 2, None, 1.5)  # It takes the label of its track's box.
    frames = [
        frame(0.0, ("person", 0.5, 0), ("dog", 0.75, 2)),
        frame(0.5, ("dog", 0.25, 2), events=[event("gate", "forward", 7), left]),
    ]
    job = stored_job(database, {"/a.mp4": frames})
    boxes = "SELECT job_id, frame, number, track, label, score, x, width FROM tracks ORDER BY frame"
    events = "SELECT source, time, name, kind, track, label, dwell FROM events ORDER BY number"

    with database.read() as connection:
        assert connection.execute(text(boxes)).all() == [
            (job.id, 0, 1, 2, "dog", 0.75, 10, 8),
            (job.id, 1, 0, 2, "dog", 0.25, 0, 8),
        ]
        assert connection.execute(text(events)).all() == [
            ("/a.mp4", 0.5, "gate", "forward", 7, "person", None),
            ("/a.mp4", 0.5, "door", "leave", 2, "dog", 1.5),
        ]
        assert connection.scalar(text("SELECT count(*) FROM detections")) == 3
        assert connection.scalar(text("SELECT count(*) FROM current_events")) == 0
