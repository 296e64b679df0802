"""The one store of a service's figures. It is part of the checkpoint, and names no user."""
