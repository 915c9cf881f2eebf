"""Open a database, bring it to today's format, and hand out transactions."""

import json
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Pool,
    QueuePool,
    StaticPool,
    create_engine,
    event,
    inspect,
    make_url,
    text,
)
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError, SQLAlchemyError
from tenacity import Retrying, retry_if_exception_message, stop_after_delay, wait_random

from .._support import lifecycle
from .._support.log import logger
from .._support.masking import mask
from .._support.text import one_line
from ..errors import StoreError
from . import tables
from .writer import UnavailableError

_engine = partial(
    create_engine, json_serializer=partial(json.dumps, ensure_ascii=False), hide_parameters=True
)
_VERSION = text("SELECT version_num FROM memagent_version")
_ALEMBIC = lifecycle.Lock()  # Alembic's `op` is a global, so only one migration may run at a time
# Without these, a connection to a machine that has vanished is waited on for hours.
_POSTGRESQL_LIMITS = {"connect_timeout": "5"}
_LIBPQ_LIMITS = {
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}


class Database:
    def __init__(self, location: str, *, patience: float = 2.0) -> None:
        """Prepare to open a database. `patience` is how many seconds to wait for another process's lock."""
        self.location = mask(location)
        self._migrated = False
        self._migrating = lifecycle.Lock()
        self._patience = patience
        self._thread = threading.local()
        self._file: tuple[int, int] | None = None  # the device and inode of the file that was opened
        self._generation = 0
        self._noting = lifecycle.Lock()
        with self._translated():
            url = make_url(location) if "://" in location else URL.create("sqlite", database=location)
            self._sqlite = url.get_backend_name() == "sqlite"
            in_file = self._sqlite and url.database not in (None, "", ":memory:")
            self.path = Path(str(url.database)) if in_file else None
            self._url = url
            self._make_engine()
        # These locks allow one reader and one writer at a time. A store in memory has a single connection, so
        # there they are the same lock.
        self._writing = lifecycle.Lock()
        self._reading = self._writing if self._sqlite and not self.path else lifecycle.Lock()
        with _listing:
            _databases.add(self)

    @property
    def exists(self) -> bool:
        return self.path is None or self.path.exists()

    @property
    def generation(self) -> int:
        """Return how often the file was found deleted or replaced.

        This must be checked, because SQLite would go on writing to the old file.
        """
        if (opened := self._file) and opened != self._identity():
            with self._noting:
                if self._file is opened:
                    self._file, self._migrated = None, False
                    self._generation += 1
        return self._generation

    @contextmanager
    def waiting(self, patience: float | None) -> Iterator[None]:
        """Set how many seconds this thread waits for another process's lock, inside the `with` block."""
        before, self._thread.patience = getattr(self._thread, "patience", None), patience
        try:
            yield
        finally:
            self._thread.patience = before

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        with self._translated(), self._no_fork():
            generation = self.generation
            if not self._migrated:
                self._migrate()
            with self._begin(write) as connection:
                if write:  # a newer release may have upgraded the store since this process opened it
                    self._refuse_newer(connection.scalar(_VERSION) or "")
                yield connection
            if write and self.generation != generation:
                raise UnavailableError(f"the store {self.location} was deleted while it was being written")

    def clean(self, *, rewrite: bool) -> None:
        """Clear erased text from SQLite's write-ahead log, and with `rewrite` from unused space too."""
        with (
            self._translated(),
            self._no_fork(),
            self._writing,
            self._reading,
            self.engine.connect() as connection,
        ):
            if self._sqlite:
                self._set_patience(connection)
                if rewrite:
                    connection.exec_driver_sql("VACUUM")
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    logger().warning(
                        "erased text stays in the store's -wal file until its other readers are done"
                    )
            elif rewrite:
                names = ", ".join([*tables.metadata.tables, "memagent_words"])
                # VACUUM runs in no transaction, so it has no lock_timeout and must not wait for a lock.
                vacuum = f"VACUUM (SKIP_LOCKED) {names}"
                connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(vacuum)

    def close(self) -> None:
        """Close the connections. The next transaction opens new ones."""
        if self.path or not self._sqlite:
            with self._no_fork(), self._writing, self._reading:
                self.engine.dispose()

    def _make_engine(self) -> None:
        self.engine = (
            _sqlite_engine(self._url, self._patience, bool(self.path), self._thread)
            if self._sqlite
            else _postgresql_engine(self._url)
        )
        # The engine must stay open for the last writes, which are made at exit.
        weakref.finalize(self, self.engine.dispose).atexit = False

    def _leave_connections(self) -> None:
        """Drop the parent's connections in a forked child, without closing them."""
        if self.path or not self._sqlite:
            _parents_pools.append(self.engine.pool)
            self.engine.dispose(close=False)
            if not self._migrated:  # an engine sets itself up only once, and the fork may have cut that short
                self._make_engine()

    def _no_fork(self) -> AbstractContextManager[None]:
        """Return a context that makes a fork wait, if the store is SQLite.

        A SQLite connection that crosses a fork can corrupt its file. A child can simply leave a PostgreSQL
        connection unused.
        """
        return lifecycle.no_fork() if self._sqlite else nullcontext()

    def _identity(self) -> tuple[int, int] | None:
        try:
            found = self.path.stat() if self.path else None
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:  # another error does not show that the file is gone
            return self._file
        return (found.st_dev, found.st_ino) if found else None

    def _set_patience(self, connection: Connection) -> None:
        patience = getattr(self._thread, "patience", None) or self._patience
        if not self._sqlite:
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = {patience * 1000:.0f}")
        elif connection.info.get("patience", self._patience) != patience:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {patience * 1000:.0f}")
            connection.info["patience"] = patience

    @contextmanager
    def _begin(self, write: bool) -> Iterator[Connection]:
        with self._writing if write else self._reading, self.engine.begin() as connection:
            self._set_patience(connection)
            if self._sqlite:  # a writer locks at once, since SQLite will not wait for a lock later
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection

    def _migrate(self) -> None:
        with self._migrating:
            if self._migrated:
                return
            if self._generation:
                self.close()
            if self.path and not self.path.exists():
                _create_private(self.path, again=bool(self._generation))
            opened = self._identity()
            with self._begin(write=False) as connection:
                found = _revision(connection)
            if found != tables.REVISION:
                import alembic.command  # noqa: F401 (slow, so not while other processes wait for our lock)

                with _ALEMBIC, self._begin(write=True) as connection:
                    self._upgrade(connection)
                if self._sqlite and "" < found < "0003":  # formats before 0003 did not overwrite deleted text
                    with suppress(StoreError):  # the store is usable even if another writer prevents this
                        self.clean(rewrite=True)
            with self._noting:
                self._file, self._migrated = opened, True

    def _upgrade(self, connection: Connection) -> None:
        from alembic import command
        from alembic.config import Config

        if not self._sqlite:
            connection.execute(text("SET LOCAL lock_timeout = '60s'"))
            connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('memagent'))"))
        self._refuse_newer(_revision(connection))
        config = Config(attributes={"connection": connection})
        config.set_main_option(
            "script_location", str(Path(__file__).parent / "migrations").replace("%", "%%")
        )
        command.upgrade(config, "head")

    def _refuse_newer(self, found: str) -> None:
        if found > tables.REVISION:
            raise StoreError(
                f"the store {self.location} has format {found}, from a newer memagent; "
                f"this one reads up to {tables.REVISION}. Upgrade memagent to open it"
            )

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, OSError) as error:
            cause = one_line(str(error.orig if isinstance(error, DBAPIError) else error), 200)
            passing = isinstance(error, OperationalError | InterfaceError | OSError)
            kind = UnavailableError if passing else StoreError
            raise kind(f"cannot use the store {self.location}: {cause}") from error


def size_of(connection: Connection) -> int:
    """Return the size of the whole store, in bytes."""
    if connection.dialect.name == "sqlite":
        return int(
            connection.scalar(text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))
        )
    sizes = " + ".join(f"pg_table_size('{name}')" for name in tables.metadata.tables)
    return int(connection.scalar(text(f"SELECT {sizes}")))


def _revision(connection: Connection) -> str:
    if not inspect(connection).has_table("memagent_version"):
        return ""
    return str(connection.scalar(_VERSION) or "")


def _sqlite_engine(url: URL, patience: float, in_file: bool, thread: threading.local) -> Engine:
    if sqlite3.sqlite_version_info < (3, 24):
        raise StoreError(f"a store needs SQLite 3.24 or later, and this Python has {sqlite3.sqlite_version}")
    options = {"timeout": patience, "check_same_thread": False, "isolation_level": None}
    engine = _engine(url, connect_args=options, poolclass=QueuePool if in_file else StaticPool)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: Any) -> None:
        # When several processes create a store at once, this statement fails instead of waiting.
        locked = retry_if_exception_message(match=".*locked")
        stop = stop_after_delay(getattr(thread, "patience", None) or patience)
        Retrying(retry=locked, wait=wait_random(0, 0.05), stop=stop, reraise=True)(
            connection.execute, "PRAGMA journal_mode=WAL"
        )
        connection.execute("PRAGMA synchronous=FULL")  # or a power cut could undo the last commits
        connection.execute("PRAGMA secure_delete=ON")

    return engine


def _postgresql_engine(url: URL) -> Engine:
    """Make an engine for PostgreSQL that keeps no session state, such as prepared statements.

    A connection pooler may give the session to another client after each transaction.
    """
    url = url if "+" in url.drivername else url.set(drivername="postgresql+psycopg")
    limits = _POSTGRESQL_LIMITS | (_LIBPQ_LIMITS if "psycopg" in url.drivername else {})
    url = url.update_query_dict({name: value for name, value in limits.items() if name not in url.query})
    unprepared = {"prepare_threshold": None} if url.get_driver_name() == "psycopg" else {}
    try:
        return _engine(url, pool_size=2, pool_pre_ping=True, connect_args=unprepared)
    except ImportError:
        raise StoreError("a PostgreSQL store needs memagent's extra [postgres]") from None


def _create_private(path: Path, *, again: bool) -> None:
    """Create a store's file so that only its owner can read it, since runs hold whatever the agent saw.

    Git is told to ignore a `.memagent` folder. When a deleted store is made `again`, only its own folder is
    created, so that a deleted project does not come back.
    """
    path.parent.mkdir(mode=0o700, parents=not again, exist_ok=True)
    if path.parent.name == ".memagent":
        (path.parent / ".gitignore").write_text("*\n")
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))


_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_listing = lifecycle.Lock()
_parents_pools: list[Pool] = []  # kept, since collecting them would close the parent's connections


def _close_files() -> None:
    with _listing:
        databases = list(_databases)
    for database in databases:
        if database.path:
            database.close()


def _after_fork() -> None:
    for database in _databases:
        database._leave_connections()


lifecycle.before_fork(_close_files)
lifecycle.in_child(_after_fork)
