import pytest

import outlines_structured as ost


@pytest.fixture(scope="session")
def byte_backend(byte_vocabulary):
    return ost.get_backend("native", byte_vocabulary)


@pytest.fixture(scope="session")
def fitting(byte_backend):
    """`fitting(constraint, texts)` is those of the texts that are sentences."""

    def fitting(constraint, texts):
        matcher = byte_backend.compile(constraint).matcher()

        def fits(text):
            matcher.reset()
            return all(map(matcher.accept_token, text.encode())) and matcher.is_complete

        return list(filter(fits, texts))

    return fitting
