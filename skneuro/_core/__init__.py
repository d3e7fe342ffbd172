"""What every package shares: input checks, folds, parallelism, seeds."""
