"""YAML and JSON files, and the keys that tables, grids and rules have in common."""
