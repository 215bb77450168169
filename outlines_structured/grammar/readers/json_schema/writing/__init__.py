"""From forms to the `ir`. No negation is left by now, so here alone it is safe to allow fewer texts."""
