"""Is it real: within-class shuffles, and controls for the recording session."""
