"""The tests that every backend must pass. Subclass `BackendSuite` in a file that pytest collects."""

from ..extras import import_extra

import_extra("pytest", "conformance").register_assert_rewrite(f"{__name__}._suite", f"{__name__}._texts")

from ._suite import BackendSuite  # noqa: E402

__all__ = ["BackendSuite"]
