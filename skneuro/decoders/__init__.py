"""What: linear, recurrent and convolutional decoders."""
