"""Feature selection: the front of subsets that trade k-NN's score against their cost.

`ranking` orders all features at once, `subsets` runs NSGA-II from that order, `search` puts a table
through both, and `held_out` repeats the whole of it without the rows on which it is then judged.
"""
