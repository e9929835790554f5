"""From columns to the one matrix that every learner reads."""
