"""Decision rules, and what they can be expected to achieve."""
