"""The HTML report on a search.

`rebalancing` and `learning` make extra fits on an `Experiment`. `findings` holds them for one model, `charts`
draws them, and `page` lays them out.
"""
