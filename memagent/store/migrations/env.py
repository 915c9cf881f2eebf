"""Run the migrations inside the transaction that `Database` has opened."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="memagent_version")
context.run_migrations()
