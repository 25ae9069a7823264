"""Results as tables, records and plots."""
