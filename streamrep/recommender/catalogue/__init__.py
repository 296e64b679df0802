"""Items' ids and attributes, and the one encoder that turns named values into features."""
