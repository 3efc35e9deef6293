import pytest

from npusim.tuning.trials.task import Task


@pytest.fixture(autouse=True)
def cache_home(tmp_path, monkeypatch):
    """Each test starts with no trials on disk."""
    monkeypatch.setenv("NPUSIM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def ran(monkeypatch):
    """The (tiling, checks) of each trial that runs in this process."""
    seen, trial = [], Task.trial

    def noting(task, config, checks):
        seen.append((dict(config), checks))
        return trial(task, config, checks)

    monkeypatch.setattr(Task, "trial", noting)
    return seen
