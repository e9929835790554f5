"""Fitted models in the few forms that are exported. None imports a library until it predicts with it."""
