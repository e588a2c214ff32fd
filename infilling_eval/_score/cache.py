"""Verdicts that are kept across runs, in a SQLite file that several scorers can share.

An entry is a checksum and then the JSON of `[cause, detail]`. The checksum covers the key too.
"""

import contextlib
import hashlib
import itertools
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from fim._base.errors import FimError
from infilling_eval._judges.judge import Job
from infilling_eval._judges.verdict import Verdict
from infilling_eval._records import calls_check
from infilling_eval._score.machine import Machine

FILE_NAME = "fim-eval-verdicts-1.sqlite"  # another layout gets another number

_TABLE = "CREATE TABLE IF NOT EXISTS verdicts (key BLOB PRIMARY KEY, entry BLOB) WITHOUT ROWID"
_FIND = "SELECT CAST(entry AS BLOB) FROM verdicts WHERE key = ?"
_KEEP = "INSERT OR REPLACE INTO verdicts (key, entry) VALUES (?, ?)"
# The last is for a table that is not as we made it.
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_ERROR)
_PRIMARY_CODE = 0xFF  # of an extended one

_CHECKSUM_BYTES = 16
_LOOKUPS_AT_ONCE = 1000
_SECONDS_BETWEEN_WRITES = 1.0
_LOCK_SECONDS = 60.0


class Cache:
    """Verdicts by job and machine.

    Once it is open, no fault of its own fails a run: the programs are run instead, and `warnings` says so.
    """

    def __init__(self, folder: Path, machine: Machine) -> None:
        self.hits = 0
        self.misses = 0
        self.warnings: list[str] = []
        self._path = folder / FILE_NAME
        self._machine_hash = hashlib.sha256(repr(tuple(machine)).encode(errors="surrogatepass"))
        self._unwritten: list[tuple[bytes, bytes]] = []
        self._last_write = time.monotonic()
        self._can_write = True
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with self._replacing_a_damaged_file(), self._connection():
                pass
        except (OSError, sqlite3.Error) as error:
            cause = "it is a file" if isinstance(error, FileExistsError) else _words(error)
            raise FimError(f"--cache {folder} cannot be used: {cause}. Give a folder that you can write.") from None

    def find(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Verdict]]:
        """Yields each job that has an intact entry, with its verdict."""
        pending = iter(jobs)
        while batch := list(itertools.islice(pending, _LOOKUPS_AT_ONCE)):
            found = self._find_batch(batch)
            self.hits += len(found)
            self.misses += len(batch) - len(found)
            yield from found

    def add(self, job: Job, verdict: Verdict) -> None:
        key = self._key(job)
        content = json.dumps(verdict).encode()
        self._unwritten.append((key, _checksum(key, content) + content))
        if time.monotonic() - self._last_write >= _SECONDS_BETWEEN_WRITES:
            self._write()

    def flush(self) -> None:
        if self._unwritten:
            self._write()

    def _key(self, job: Job) -> bytes:
        """Adds the machine to the job's own key, which covers its program, limits, confinement and toolchain."""
        digest = self._machine_hash.copy()
        digest.update(job.key)
        problem = job.problem
        if not calls_check(problem):  # a toolchain also reads these, to see which libraries the task needs
            digest.update(ascii((problem.prompt, problem.frame, problem.canonical_solution)).encode())
        return digest.digest()

    def _find_batch(self, jobs: list[Job]) -> list[tuple[Job, Verdict]]:
        found = []
        try:
            with self._replacing_a_damaged_file(), self._connection() as connection:
                connection.execute("BEGIN")  # one lock for them all
                for job in jobs:
                    key = self._key(job)
                    row = connection.execute(_FIND, [key]).fetchone()
                    verdict = _checked_verdict(key, row[0]) if row else None
                    if verdict:
                        found.append((job, verdict))
        except (OSError, sqlite3.Error) as error:
            self._warn(f"{self._path} could not be read ({_words(error)}), so programs were run again.")
        return found

    def _write(self) -> None:
        try:
            if self._can_write:
                with self._replacing_a_damaged_file(), self._connection() as connection:
                    connection.executemany(_KEEP, self._unwritten)
        except (OSError, sqlite3.Error) as error:
            self._can_write = False
            self._warn(f"{self._path} could not be written ({_words(error)}), so it lacks verdicts of this run.")
        self._unwritten = []
        self._last_write = time.monotonic()

    @contextlib.contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """Opens a new connection each time, since another scorer may have replaced the file.

        SQLite's default journal is kept: the write-ahead log does not work on a network file system.
        """
        with contextlib.closing(sqlite3.connect(self._path, timeout=_LOCK_SECONDS)) as connection, connection:
            connection.execute(_TABLE)
            yield connection

    @contextlib.contextmanager
    def _replacing_a_damaged_file(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:  # the second, where its message quotes the damage
            if isinstance(error, sqlite3.DatabaseError) and error.sqlite_errorcode & _PRIMARY_CODE not in _DAMAGE:
                raise
            self._path.unlink(missing_ok=True)
            self._warn(f"{self._path} was damaged, so it was begun again.")

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def _checksum(key: bytes, content: bytes) -> bytes:
    return hashlib.sha256(key + content).digest()[:_CHECKSUM_BYTES]


def _checked_verdict(key: bytes, entry: bytes | None) -> Verdict | None:
    if entry is None or entry[:_CHECKSUM_BYTES] != _checksum(key, entry[_CHECKSUM_BYTES:]):
        return None
    return Verdict(*json.loads(entry[_CHECKSUM_BYTES:]))


def _words(error: OSError | sqlite3.Error) -> str:
    return str(error.strerror if isinstance(error, OSError) else error)
