"""What each GPU did over time. `streams` feeds the one `merger`; `curves` and `series` reshape it."""
