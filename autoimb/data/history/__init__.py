"""Columns from each entity's own past: one definition for training, for a batch and for a single row."""
