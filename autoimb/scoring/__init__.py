"""Fitted predictors as plain arrays, and the compiled kernels that score them."""
