"""Signals that the add-on sends. Handlers are plain functions, not coroutines."""

# Arguments: request, error
request_refused = object()
# Arguments: host, cause, until
host_waiting = object()
