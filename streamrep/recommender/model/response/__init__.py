"""How users respond to what is shown, as ratios of rewards to expected rewards. Each part is one file."""
