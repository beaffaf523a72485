import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest

from skerry.scheduler.render import processes
from skerry.storage.results.result_rows import NewResult
from tests.support.api import open_api
from tests.support.shown import job_with

# The real program around a decoder that crashes, or hangs, on a file that is named so.
DECODER = """
import os, signal
from pathlib import Path
from skerry.scheduler.render import child

def render(self, request):
    path = Path(request.origin.source)
    with open(f"{path}.tries", "a") as file:
        print(os.getpid(), file=file)
    if path.stem == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if path.stem == "hang":
        signal.pause()
    return b"picture"

child.Renderer.render = render
child.main()
"""


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    (tmp_path / "faulty_decoder.py").write_text(DECODER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(processes, "PROGRAM", "faulty_decoder")


def wait_for(condition):
    for _ in range(3000):
        if condition():
            return
        threading.Event().wait(0.01)
    pytest.fail("it did not happen")


def test_a_file_that_crashes_or_hangs_costs_one_process_and_holds_up_nothing(faulty, tmp_path):
    with open_api(tmp_path) as api, ThreadPoolExecutor(50) as threads:
        paths = [api.media / name for name in ("crash", "hang", "good")]
        for path in paths:
            path.touch()
        job = job_with(api.database, [NewResult(path, 0, None, 8, 8) for path in paths])

        def get(name):
            source = str(api.media / name)
            return api.http.get(f"/v1/jobs/{job}/picture", params={"source": source})

        crashed = [get("crash"), get("crash")]
        hung = [threads.submit(get, "hang") for _ in range(50)]  # More than the API has threads.
        tries = api.media / "hang.tries"
        wait_for(lambda: tries.exists() and tries.read_text())
        assert get("good").content == b"picture"
        assert api.http.get(f"/v1/jobs/{job}").status_code == 200
        psutil.Process(int(tries.read_text())).kill()

        assert {answer.result().status_code for answer in hung} == {409}
        assert [answer.json()["code"] for answer in crashed] == ["unreadable_media"] * 2
        assert "crashed its decoder" in crashed[0].json()["detail"]
        assert len((api.media / "crash.tries").read_text().split()) == 1
    assert not psutil.pid_exists(int((api.media / "good.tries").read_text()))


def test_a_child_that_hangs_is_ended_at_the_time_limit(faulty, tmp_path):
    child = processes.Child(str(tmp_path), 0.2)
    order = SimpleNamespace(origin=SimpleNamespace(source=str(tmp_path / "hang")))

    with pytest.raises(processes.DecoderLostError, match=r"clip: .* within 0\.2 seconds"):
        child.ask(order, "clip")

    assert not [p for p in psutil.Process().children() if "faulty_decoder" in p.cmdline()]


def test_a_child_ends_when_its_parent_is_killed(tmp_path):
    code = (
        "from skerry.scheduler.render import processes, requests\n"
        "child = processes.Child('.', 60)\n"
        "child.ask(requests.Mask('m', [[1]]), 'm')\n"
        "print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as parent:
        parent.stdout.readline()
        (child,) = psutil.Process(parent.pid).children()
        parent.kill()

    def ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(ended)
