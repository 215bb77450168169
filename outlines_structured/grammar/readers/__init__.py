"""From each kind of constraint to the `ir`."""
