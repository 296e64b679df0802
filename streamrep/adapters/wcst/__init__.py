"""A Wisconsin-style card-sorting game for research and teaching: its cards, rules, scores and players."""
