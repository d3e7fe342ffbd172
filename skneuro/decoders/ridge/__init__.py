"""Batched ridge regression: design matrices, solvers and the coding of targets."""
