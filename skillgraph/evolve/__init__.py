"""Gap reports, writers and the loop that improves a library."""
