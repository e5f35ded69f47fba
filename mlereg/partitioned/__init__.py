"""Dask frames. Each partition is cleaned and summed by the same code as a frame in memory."""
