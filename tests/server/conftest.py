import pytest

from .running import serving


@pytest.fixture(scope="session")
def server(tmp_path_factory, tiny_folder):
    with serving(tmp_path_factory.mktemp("server"), tiny_folder, "--runtime", "transformers") as server:
        yield server


@pytest.fixture(scope="session")
def qwen():
    """Qwen 3.6's template, which opens the reasoning, and a model that writes `qwen.runtime.script`."""
    from .scripted import scripted

    with scripted("qwen3_6") as server:
        yield server
