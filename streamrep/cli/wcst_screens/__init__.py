"""The screens and the keyboard of `streamrep wcst`."""
