"""The recommender's model: what a user would choose, corrected by how users respond to what is shown."""
