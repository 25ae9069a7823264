"""Readers and writers of models and policies."""
