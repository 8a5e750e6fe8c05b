"""Labelled data, in the forms that people have it."""
