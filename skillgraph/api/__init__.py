"""The facade, which is all that the servers and the command line call."""
