"""What a solved model means: explanations, episodes, long-run behaviour, sweeps and structure."""
