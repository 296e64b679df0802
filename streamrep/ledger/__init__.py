"""Users, pending decisions and the clock, which the agent and the recommender share."""
