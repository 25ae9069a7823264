"""Policy files, and earlier results read as policies or starting values."""
