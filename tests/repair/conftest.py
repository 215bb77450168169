import pytest

from .scripted import Scripted


@pytest.fixture(scope="session")
def scripted(smollm_tokenizer):
    return Scripted(smollm_tokenizer)
