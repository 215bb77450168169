"""The logits processor, and how it follows the rows of a batch."""
