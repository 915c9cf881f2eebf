"""Keep the rules that the user has muted in each scope."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "memagent_mutes",
        Column("scope", Text, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("words", Text, nullable=False),
    )
    if op.get_bind().dialect.name != "sqlite":  # erasing a row does not reach the samples in pg_stats
        for column in ("scope", "key", "words"):
            op.execute(f"ALTER TABLE memagent_mutes ALTER {column} SET STATISTICS 0")
