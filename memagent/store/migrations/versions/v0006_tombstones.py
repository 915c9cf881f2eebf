"""Keep hashes of what was erased, so that a conversation that goes on cannot bring it back."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Integer, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "memagent_tombstones",
        Column("run_id", Text, primary_key=True),
        Column("hashes", JSON, nullable=False),
        Column("steps", Integer),
    )
    op.create_table(
        "memagent_erased_turns",
        Column("hash", BigInteger, primary_key=True, autoincrement=False),
        Column("run_id", Text, primary_key=True),
        Column("step", Integer, primary_key=True, autoincrement=False),
        sqlite_with_rowid=False,
    )
