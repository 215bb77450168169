import pytest

from .running import serving


@pytest.fixture(scope="session")
def server(tmp_path_factory, tiny_folder):
    with serving(tmp_path_factory.mktemp("server"), tiny_folder, "--runtime", "transformers") as server:
        yield server
