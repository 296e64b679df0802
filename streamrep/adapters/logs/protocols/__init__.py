"""What a replay does with a log: which policies it compares, and what they may learn."""
