"""What each GPU did over time. `merging` makes the one timeline; `curves` and `series` reshape it."""
