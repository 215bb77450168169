"""Keeps the mask from turning a right answer into a wrong one. `repairer.py` has the idea."""
