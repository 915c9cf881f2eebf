"""Index words without accents and with their marks, as salted digests. Let erasing find its rows quickly."""

import secrets

from alembic import op
from sqlalchemy import Column, Connection, Double, Text, text

from memagent._support.terms import terms
from memagent.store import fulltext

revision = "0003"
down_revision = "0002"

# ANALYZE copies samples of a column into pg_stats, where erasing a row does not reach them.
_UNSAMPLED = {
    "memagent_runs": ["name", "scope"],
    "memagent_reviews": ["silence", "fault"],
    "memagent_pins": ["note"],
    "memagent_scopes": ["name", "salt"],
    "memagent_entries": ["scope", "key"],
    "memagent_passages": ["scope", "tool", "text"],
    "memagent_vectors": ["vector"],
}
_PASSAGES = text(
    "SELECT id, salt, entry_id, text FROM memagent_passages JOIN memagent_scopes ON name = scope "
    "WHERE id > :last ORDER BY id LIMIT 1000"
)


def upgrade() -> None:
    db = op.get_bind()
    op.create_index("ix_memagent_runs_parent", "memagent_runs", ["parent"])
    op.create_index("ix_memagent_pins_run_id", "memagent_pins", ["run_id"])
    op.add_column("memagent_scopes", Column("salt", Text, nullable=False, server_default=""))
    op.add_column("memagent_scopes", Column("erased", Double, nullable=False, server_default="0"))
    for name in db.scalars(text("SELECT name FROM memagent_scopes")).all():
        salted = text("UPDATE memagent_scopes SET salt = :salt WHERE name = :name")
        db.execute(salted, {"name": name, "salt": secrets.token_hex(16)})
    if db.dialect.name == "sqlite":
        op.execute("DROP TABLE memagent_words")
        op.execute(
            "CREATE VIRTUAL TABLE memagent_words USING fts5(words, tokenize=ascii, detail=none, columnsize=0)"
        )
    else:
        op.execute("TRUNCATE memagent_words")
        _drop_samples()
    _index(db)


def _drop_samples() -> None:
    """Drop PostgreSQL's samples of the columns that hold a run's words, and keep it from taking more.

    Giving a column its own type again is the only way in which its owner can drop its statistics.
    """
    op.execute("ALTER TABLE memagent_words ALTER words TYPE tsvector")
    for table, columns in _UNSAMPLED.items():
        for column in columns:
            kind = "bytea" if column == "vector" else "text"
            op.execute(f"ALTER TABLE {table} ALTER {column} TYPE {kind}, ALTER {column} SET STATISTICS 0")


def _index(db: Connection) -> None:
    last = 0
    while rows := db.execute(_PASSAGES, {"last": last}).all():
        fulltext.add(
            db, [(id, fulltext.Shelf(salt, bool(entry)), terms(said)) for id, salt, entry, said in rows]
        )
        last = rows[-1].id
