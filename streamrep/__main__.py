"""`python -m streamrep` is the `streamrep` command."""

from streamrep.cli import main

if __name__ == "__main__":
    main()
