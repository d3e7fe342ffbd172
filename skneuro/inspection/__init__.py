"""Where: occlusion, hidden states and activation maps."""
