from contextlib import closing

from skerry.scheduler.jobs.wakeup import Bell
from skerry.schema.settings import Settings


def test_rings_are_heard_once_and_only_while_beat_listens(tmp_path):
    settings = Settings(home=tmp_path)
    Bell(settings).ring()
    with closing(Bell(settings)) as beat:
        beat.listen()
        assert not beat.wait(0)

        Bell(settings).ring()
        Bell(settings).ring()

        assert [beat.wait(0), beat.wait(0)] == [True, False]


def test_a_file_in_the_bells_place_is_left_alone(tmp_path):
    (tmp_path / "beat.bell").write_text("notes")
    with closing(Bell(Settings(home=tmp_path))) as bell:
        bell.listen()

        bell.ring()

        assert not bell.wait(0)
    assert (tmp_path / "beat.bell").read_text() == "notes"
