"""One module per criterion, composed from the engine."""
