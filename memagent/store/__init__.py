"""The store: tables, queries and migrations. Importing this package alone does not load SQLAlchemy."""
