"""What the dashboard shows, as JSON's values. commands/dashboard.py has the queries that ask for it."""
