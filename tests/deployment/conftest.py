import pytest

from fedlabelnoise.engines.flower import reply_collector
from tests.deployment.stage import Stage, write_sites


class Clock:
    """Time passes only while the server sleeps."""

    now = 0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += 100


@pytest.fixture
def stage(tmp_path, monkeypatch):
    monkeypatch.setattr(reply_collector, "time", Clock())
    write_sites(tmp_path)
    return Stage(tmp_path)
