"""The backends that ship with the library. `get_backend` finds them by entry point."""
