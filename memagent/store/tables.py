"""The tables as they are today. A change here needs a migration; a test compares the two.

The full-text index, `memagent_words`, differs between the databases; `fulltext.py` alone knows it.
PostgreSQL must keep no statistics on a column that holds a run's words or names: see migration 0003.
"""

from functools import cache

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Insert,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
)
from sqlalchemy.dialects import postgresql, sqlite

REVISION = "0007"

metadata = MetaData()
Serial = BigInteger().with_variant(Integer, "sqlite")

runs = Table(
    "memagent_runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False, index=True),
    Column("tenant", Text, nullable=False),
    Column("scope", Text, nullable=False, index=True),
    Column("started", Double, nullable=False, index=True),
    # This counts the times that something was erased from the run's scope.
    Column("edition", Integer, key="erasure_version", nullable=False),
    Column("opening", JSON, nullable=False),
    Column("parent", Text, nullable=False, index=True),
    Column("inherited", JSON, nullable=False),  # the operations that a fork took over from its parent
    # How many of a fork's first steps are stored with its parent.
    Column("shared", Integer, nullable=False, server_default="0"),
    Column("replayed", Boolean, nullable=False, server_default=false()),
    Column("held_out", Boolean),  # null if it ran without a holdout
    Column("passed", Boolean),  # null until someone says how it ended
    Column("agent_cost", Double),  # US dollars for the agent's own replies; null if no price is known
)

steps = Table(
    "memagent_steps",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("mark", Text, key="reply_id", nullable=False, index=True),
    Column("at", Double, nullable=False),
    Column("turns", JSON, nullable=False),
    Column("open", Boolean, nullable=False),  # whether the step is only a reply so far, with no results
    Column("unreviewed", Text, nullable=False, server_default=""),  # why no review came before it
)

reviews = Table(
    "memagent_reviews",
    metadata,
    Column("position", Serial, primary_key=True),
    Column("id", Text, nullable=False, index=True, unique=True),
    Column("run_id", Text, nullable=False, index=True),
    Column("at", Double, nullable=False),
    Column("before_step", Integer, nullable=False),
    Column("read", Integer, nullable=False),
    Column("model", Text, nullable=False),
    Column("operations", JSON, nullable=False),
    Column("reminder", JSON(none_as_null=True)),
    Column("sent_before", Integer),
    Column("silence", Text, nullable=False),
    Column("fault", Text, nullable=False),
    Column("usage", JSON, nullable=False),
    Column("draft", JSON(none_as_null=True)),  # a list of one turn
    Column("cause", Text, nullable=False, server_default=""),
    Column("would_be_before", Integer),
    Column("reaction", Text, nullable=False, server_default=""),
    Column("feedback", Text, nullable=False, server_default=""),
    Column("feedback_note", Text, nullable=False, server_default=""),
    sqlite_autoincrement=True,
)

pins = Table(
    "memagent_pins",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", Text, nullable=False, index=True),
    Column("anchor", Text, nullable=False, index=True),
    Column("signature", Text, nullable=False, index=True),
    Column("note", Text, nullable=False),
    Column("inside", Boolean, nullable=False),
)

scopes = Table(
    "memagent_scopes",
    metadata,
    Column("name", Text, primary_key=True),
    Column("revision", Text, nullable=False),  # changes whenever an entry does
    # Keys the digests of the scope's words in the full-text index.
    Column("salt", Text, nullable=False, server_default=""),
    Column("erased", Double, nullable=False, server_default="0"),  # the time of the last erasure
)

entries = Table(
    "memagent_entries",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("scope", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("live", Boolean, nullable=False),
    # Whether it is loaded with no search, as a live requirement or entry with a cue is.
    Column("standing", Boolean, nullable=False),
    Column("run_id", Text, nullable=False, index=True),
    Column("at", Double, nullable=False),  # when it was last said
    Column("entry", JSON, nullable=False),
    Index("ix_memagent_entries_key", "scope", "key"),
    Index("ix_memagent_entries_standing", "scope", "live", "standing", "id"),
    sqlite_autoincrement=True,
)

mutes = Table(
    "memagent_mutes",
    metadata,
    Column("scope", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("words", Text, nullable=False),
)

# There is a row for each run that lost words to an erasure, or was erased whole. See `tombstones.py`.
tombstones = Table(
    "memagent_tombstones",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("hashes", JSON, nullable=False),  # hashes of the values that were erased from the run
    Column("steps", Integer),  # how many steps the run had, if it was erased whole
)

erased_turns = Table(
    "memagent_erased_turns",
    metadata,
    Column("hash", BigInteger, primary_key=True, autoincrement=False),
    Column("run_id", Text, primary_key=True),
    Column("step", Integer, primary_key=True, autoincrement=False),
    sqlite_with_rowid=False,
)

# A passage is what a search finds: a stretch of a step, or a live entry.
passages = Table(
    "memagent_passages",
    metadata,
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

vectors = Table(
    "memagent_vectors",
    metadata,
    Column("passage_id", BigInteger, primary_key=True, autoincrement=False),
    Column("embedder", Text, primary_key=True),
    Column("vector", LargeBinary, nullable=False),
)


def upsert(db: Connection, table: Table, key: str, changing: str = "", only_if: str = "") -> Insert:
    """Make an insert that can be repeated, in either database.

    `key` and `changing` are column names separated by spaces. If a row with the same `key` exists, only its
    `changing` columns are updated, and only if its column `only_if` is true.
    """
    return _statement(db.dialect.name, table, key, changing, only_if)


@cache
def _statement(dialect: str, table: Table, key: str, changing: str, only_if: str) -> Insert:
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    if not changing:
        return insert.on_conflict_do_nothing(index_elements=key.split())
    changes = {name: insert.excluded[name] for name in changing.split()}
    where = table.c[only_if] if only_if else None
    return insert.on_conflict_do_update(index_elements=key.split(), set_=changes, where=where)
