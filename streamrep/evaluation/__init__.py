"""The run loop, regret, off-policy estimators and plots."""
