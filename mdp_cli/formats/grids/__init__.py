"""Grid models."""
