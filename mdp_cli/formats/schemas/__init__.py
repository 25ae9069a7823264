"""JSON Schemas of models and policies."""
