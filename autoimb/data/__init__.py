"""From a user's rows to a typed table: column kinds, labels, weights, duplicates and subsampling."""
