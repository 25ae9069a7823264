"""Cassandra's .mdp and .pomdp files."""
