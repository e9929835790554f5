"""From a typed table to the float32 matrix that every learner reads."""
