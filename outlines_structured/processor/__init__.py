"""The logits processor, and how it follows the rows of a batch."""

from .processor import LogitsProcessor

__all__ = ["LogitsProcessor"]
