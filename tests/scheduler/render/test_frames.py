import random
from contextlib import closing

import pytest

from skerry.errors import MediaError
from skerry.schema.media_options import MediaOptions
from skerry.worker.media.seeking import ItemReader
from skerry.worker.media.video import decoding, read_video, seeking
from tests.support.samples import SAMPLES, samples
from tests.support.videos import number_in, write_video


@pytest.fixture(autouse=True)
def _keep_one_frame(monkeypatch):
    monkeypatch.setattr(seeking, "KEPT_FRAMES", 1)


@pytest.mark.parametrize("every", [None, 7])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.flv"])
def test_frames_asked_for_in_any_order_show_their_numbers(tmp_path, name, every):
    path = write_video(tmp_path / name, 100, options={"x264-params": "open-gop=1:scenecut=0"})
    numbers = random.Random(1).choices(range(0, 100, every or 1), k=25)
    options = MediaOptions(video={"every": every})

    with path.open("rb") as file, closing(ItemReader(file, options)) as reader:
        assert [number_in(reader.read(number)[0]) for number in numbers] == numbers


@pytest.mark.parametrize("name", samples("video"))
def test_reading_an_odd_video_backwards_gives_the_frames_that_a_job_got(name):
    with (SAMPLES / name).open("rb") as file:
        items = list(read_video(file, MediaOptions()))
        file.seek(0)
        with closing(ItemReader(file, MediaOptions())) as reader:
            for item in items[::-3]:
                assert (reader.read(item.index)[0] == item.image).all()


def test_stepping_decodes_each_packet_once_and_a_jump_only_its_group(tmp_path, monkeypatch):
    path, packets, decode = write_video(tmp_path / "a.mp4", 100), [], decoding.Video.decode
    with path.open("rb") as file, closing(ItemReader(file, MediaOptions())) as reader:
        monkeypatch.setattr(
            decoding.Video, "decode", lambda *given: packets.extend(given[2:]) or decode(*given)
        )
        for number in (*range(80, 100), *range(10)):
            reader.read(number)
        with pytest.raises(MediaError, match="no frame 100"):
            reader.read(100)

    assert packets == [*range(80, 100), *range(10)]
