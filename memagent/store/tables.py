"""The tables as they are today. A change here needs a migration; a test compares the two."""

from sqlalchemy import JSON, Boolean, Column, Double, Integer, MetaData, Table, Text

REVISION = "0001"

metadata = MetaData()

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False, index=True),
    Column("started", Double, nullable=False, index=True),
    Column("opening", JSON, nullable=False),
    Column("parent", Text, nullable=False),
    Column("inherited", JSON, nullable=False),  # the operations that a fork took over from its parent
)

steps = Table(
    "steps",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("mark", Text, nullable=False),
    Column("turns", JSON, nullable=False),
    Column("open", Boolean, nullable=False),  # a reply to which nothing has come back yet
)

reviews = Table(
    "reviews",
    metadata,
    Column("position", Integer, primary_key=True),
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
)

pins = Table(
    "pins",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", Text, nullable=False),
    Column("anchor", Text, nullable=False, index=True),
    Column("signature", Text, nullable=False, index=True),
    Column("note", Text, nullable=False),
    Column("inside", Boolean, nullable=False),
)
