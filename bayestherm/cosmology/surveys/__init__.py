"""One module for each survey: its bundled data, and how its published files differ from a plain table."""
