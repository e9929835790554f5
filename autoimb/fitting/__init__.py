"""The steps of `AutoImbalance.fit`."""
