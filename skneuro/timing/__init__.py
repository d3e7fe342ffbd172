"""When: sliding windows, decoding curves and their significance."""
