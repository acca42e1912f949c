"""Chat APIs over HTTP: the three wire formats, their errors, and who may call a server."""
