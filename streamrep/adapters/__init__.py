"""Connections to the outside: generators, logs, recommenders, the card game and other libraries."""
