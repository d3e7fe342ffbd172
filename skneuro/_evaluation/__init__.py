"""The only path from data to scores: tasks, data steps, fit batches and scheduling."""
