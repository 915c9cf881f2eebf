"""Runs, their steps and reviews, and pins."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, Double, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "runs",
        Column("id", Text, primary_key=True),
        Column("name", Text, nullable=False, index=True),
        Column("started", Double, nullable=False, index=True),
        Column("opening", JSON, nullable=False),
        Column("parent", Text, nullable=False),
        Column("inherited", JSON, nullable=False),
    )
    op.create_table(
        "steps",
        Column("run_id", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("mark", Text, nullable=False),
        Column("turns", JSON, nullable=False),
        Column("open", Boolean, nullable=False),
    )
    op.create_table(
        "reviews",
        Column("position", Integer, primary_key=True),
        Column("id", Text, nullable=False, index=True, unique=True),
        Column("run_id", Text, nullable=False, index=True),
        Column("at", Double, nullable=False),
        Column("before_step", Integer, nullable=False),
        Column("read", Integer, nullable=False),
        Column("model", Text, nullable=False),
        Column("operations", JSON, nullable=False),
        Column("reminder", JSON),
        Column("sent_before", Integer),
        Column("silence", Text, nullable=False),
        Column("fault", Text, nullable=False),
        Column("usage", JSON, nullable=False),
    )
    op.create_table(
        "pins",
        Column("id", Text, primary_key=True),
        Column("run_id", Text, nullable=False),
        Column("anchor", Text, nullable=False, index=True),
        Column("signature", Text, nullable=False, index=True),
        Column("note", Text, nullable=False),
        Column("inside", Boolean, nullable=False),
    )
