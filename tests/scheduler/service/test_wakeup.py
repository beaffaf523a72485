from contextlib import closing

from skerry.scheduler.jobs.wakeup import WakeUp
from skerry.schema.settings import Settings


def test_rings_are_heard_once_and_only_while_beat_listens(tmp_path):
    settings = Settings(home=tmp_path)
    WakeUp(settings).notify()
    with closing(WakeUp(settings)) as beat:
        beat.listen()
        assert not beat.wait(0)

        WakeUp(settings).notify()
        WakeUp(settings).notify()

        assert [beat.wait(0), beat.wait(0)] == [True, False]


def test_a_file_in_the_bells_place_is_left_alone(tmp_path):
    (tmp_path / "beat.wakeup").write_text("notes")
    with closing(WakeUp(Settings(home=tmp_path))) as wakeup:
        wakeup.listen()

        wakeup.notify()

        assert not wakeup.wait(0)
    assert (tmp_path / "beat.wakeup").read_text() == "notes"
