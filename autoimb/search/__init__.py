"""The search, from the encoded folds to the refitted blend. It is the only user of Optuna."""
