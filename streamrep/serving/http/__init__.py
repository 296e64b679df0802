"""`streamrep serve`: the requests over HTTP, with a dashboard. See docs/guides/service.md."""
