"""The parts that policies are built from."""
