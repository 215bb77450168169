"""What a backend supplies, and how one is found by name."""
