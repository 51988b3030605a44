"""Gets the files in which an origin speaks to robots: robots.txt and tdmrep.json."""
