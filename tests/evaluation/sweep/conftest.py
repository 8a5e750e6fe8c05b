import shutil
import time
from pathlib import Path

import psutil
import pytest

DIGITS = Path(__file__).parents[3] / "examples" / "digits"


class Zoo:
    """A folder of models and data, and a sweep over them."""

    plugin = Path(__file__).with_name("faults.py")

    def __init__(self, folder):
        self.folder, self.file, self.table = folder, folder / "zoo.yaml", folder / "zoo.csv"
        shutil.copy(DIGITS / "held_out.npz", folder / "data.npz")
        self.add("a", "b")

    def add(self, *names):
        for name in names:
            shutil.copy(DIGITS / "model.onnx", self.folder / f"{name}.onnx")

    def write(self, text):
        self.file.write_text(text)
        return self.file

    def started(self):
        """Return the models whose jobs have begun since the last call."""
        log = self.folder / "started"
        names = log.read_text().split() if log.exists() else []
        log.unlink(missing_ok=True)
        return sorted(names)

    def hung_processes(self):
        self.wait_until((self.folder / "hung").exists)
        return [int(word) for word in (self.folder / "hung").read_text().split()]

    def assert_no_orphans(self):
        self.wait_until(lambda: not any(map(_is_alive, self.hung_processes())))

    @staticmethod
    def wait_until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)


def _is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def zoo(tmp_path):
    return Zoo(tmp_path)
