"""Create the tables for runs, steps, reviews, pins, scopes, entries and the search index."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Text

revision = "0001"
down_revision = None

Serial = BigInteger().with_variant(Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "memagent_runs",
        Column("id", Text, primary_key=True),
        Column("name", Text, nullable=False, index=True),
        Column("tenant", Text, nullable=False),
        Column("scope", Text, nullable=False, index=True),
        Column("started", Double, nullable=False, index=True),
        Column("edition", Integer, nullable=False),
        Column("opening", JSON, nullable=False),
        Column("parent", Text, nullable=False),
        Column("inherited", JSON, nullable=False),
    )
    op.create_table(
        "memagent_steps",
        Column("run_id", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("mark", Text, nullable=False, index=True),
        Column("at", Double, nullable=False),
        Column("turns", JSON, nullable=False),
        Column("open", Boolean, nullable=False),
    )
    op.create_table(
        "memagent_reviews",
        Column("position", Serial, primary_key=True),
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
        sqlite_autoincrement=True,
    )
    op.create_table(
        "memagent_pins",
        Column("id", Text, primary_key=True),
        Column("run_id", Text, nullable=False),
        Column("anchor", Text, nullable=False, index=True),
        Column("signature", Text, nullable=False, index=True),
        Column("note", Text, nullable=False),
        Column("inside", Boolean, nullable=False),
    )
    op.create_table(
        "memagent_scopes",
        Column("name", Text, primary_key=True),
        Column("revision", Text, nullable=False),
    )
    op.create_table(
        "memagent_entries",
        Column("id", Serial, primary_key=True),
        Column("scope", Text, nullable=False),
        Column("key", Text, nullable=False),
        Column("live", Boolean, nullable=False),
        Column("standing", Boolean, nullable=False),
        Column("run_id", Text, nullable=False, index=True),
        Column("at", Double, nullable=False),
        Column("entry", JSON, nullable=False),
        Index("ix_memagent_entries_key", "scope", "key"),
        Index("ix_memagent_entries_standing", "scope", "live", "standing", "id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "memagent_passages",
        Column("id", Serial, primary_key=True),
        Column("scope", Text, nullable=False),
        Column("entry_id", BigInteger, index=True),
        Column("run_id", Text, nullable=False),
        Column("step", Integer, nullable=False),
        Column("at", Double, nullable=False),
        Column("source", Text, nullable=False),
        Column("tool", Text, nullable=False),
        Column("text", Text, nullable=False),
        Index("ix_memagent_passages_scope", "scope", "id"),
        Index("ix_memagent_passages_step", "run_id", "step"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "memagent_vectors",
        Column("passage_id", BigInteger, primary_key=True, autoincrement=False),
        Column("embedder", Text, primary_key=True),
        Column("vector", LargeBinary, nullable=False),
    )
    if op.get_bind().dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE memagent_words USING fts5(words, tokenize=ascii, detail=none, columnsize=0)"
        )
    else:
        op.execute("CREATE TABLE memagent_words (rowid BIGINT PRIMARY KEY, words TSVECTOR NOT NULL)")
        op.execute("CREATE INDEX ix_memagent_words ON memagent_words USING gin (words)")
