"""The HTTP server: the only code that speaks ASGI."""
