"""A queue in Redis that many workers share. Requests are bytes here."""
