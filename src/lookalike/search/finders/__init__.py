"""The ways to find candidates. Each offers rows to a sink, and knows no collector."""
