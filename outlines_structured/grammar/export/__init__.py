"""From the `ir` to the grammars of other engines."""
