"""`Model`, and one decoding loop for every runtime."""
