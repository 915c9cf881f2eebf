"""Work out which run a request continues. This package uses no thread and no store."""
