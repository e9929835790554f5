"""Splits, folds, calibration, leakage checks, and the estimate from out-of-fold predictions."""
