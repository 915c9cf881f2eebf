"""Keep what it takes to measure memory on real traffic: marks, outcomes, the holdout and the agent's cost."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Integer, Text, false

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("memagent_runs", Column("replayed", Boolean, nullable=False, server_default=false()))
    op.add_column("memagent_runs", Column("held_out", Boolean))
    op.add_column("memagent_runs", Column("passed", Boolean))
    op.add_column("memagent_runs", Column("agent_cost", Double))
    op.add_column("memagent_steps", Column("unreviewed", Text, nullable=False, server_default=""))
    op.add_column("memagent_reviews", Column("would_be_before", Integer))
    for name in ("reaction", "feedback", "feedback_note"):
        op.add_column("memagent_reviews", Column(name, Text, nullable=False, server_default=""))
    if op.get_bind().dialect.name != "sqlite":  # erasing a row does not reach the samples in pg_stats
        op.execute("ALTER TABLE memagent_reviews ALTER feedback_note SET STATISTICS 0")
