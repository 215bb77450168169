import pytest

from ..helpers import fits


@pytest.fixture(scope="session")
def fitting(byte_backend):
    """`fitting(constraint, texts)` is those of the texts that are sentences."""

    def fitting(constraint, texts):
        compiled = byte_backend.compile(constraint)
        return [text for text in texts if fits(compiled, text)]

    return fitting
