"""Intersection, union and difference of shapes, and the forms of terms that follow from them."""
