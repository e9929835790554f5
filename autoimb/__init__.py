"""Automatic model selection for imbalanced data."""
