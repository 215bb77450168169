"""Questions about a grammar that several readers and writers ask."""
