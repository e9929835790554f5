"""Which trials run, where, and for how long. The only user of Optuna."""
