"""One recipe on the folds, and the choice among many."""
