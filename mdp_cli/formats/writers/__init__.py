"""Saving a model, in a module for each format."""
