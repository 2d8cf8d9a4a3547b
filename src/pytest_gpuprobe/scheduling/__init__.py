"""Lets tests share GPUs: claims in each worker, and the order of tests in the xdist controller."""
