import pytest
from hypothesis import HealthCheck, settings

from npusim.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory, pytestconfig):
    """Trials are each worker's own. Compiled C++ is shared, and kept from one run to the next."""
    folder = tmp_path_factory.mktemp("cache")
    (folder / "cpp").symlink_to(pytestconfig.cache.mkdir("cpp"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NPUSIM_CACHE", str(folder))
        yield


@pytest.fixture
def cli(capsys):
    """Runs `npusim ARGS` in this process and gives (exit status, stdout, stderr)."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return (stop.value.code or 0, *capsys.readouterr())

    return run
