"""From the arguments of `fit` to the rows that the search works on, and their splits."""
