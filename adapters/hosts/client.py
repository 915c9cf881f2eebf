"""The command that a host runs at each hook: `python -I -S client.py HOST [--setting=value ...]`.

It hands the event to the daemon, which it starts if there is none, and prints the answer. Most of its time
goes on imports, so it runs as a script and imports neither memagent, nor json or pathlib. `memagent hook` is
the same program, entered at `shared_hook`.
"""
# ruff: noqa: PTH101, PTH102, PTH108, PTH109, PTH110, PTH118, PTH123

import _socket as socket  # `socket` loads enums, which takes as long as starting Python
import os
import sys
from _blake2 import blake2b  # hashlib would load OpenSSL, which is slow

# -P keeps the project's own modules from being imported.
DAEMON = [sys.executable, "-P", "-m", "memagent.adapters.hosts.daemon"]
HOST_TIMEOUT = 60  # seconds that `install` tells the host to allow for each hook
HELLO = b"\n"
SHARED, WRONG_SETTING = "--shared", "wrong setting"
_STARTS_WITHIN, _GREETS_WITHIN, _ANSWERS_WITHIN = 15, 3, 40
DEADLINE = _ANSWERS_WITHIN - 5
# A daemon keeps the environment that it was started with. So it serves only the hooks that have the same
# values for these variables.
_SETTINGS = ("MEMAGENT_", "ANTHROPIC_", "OPENAI_", "AZURE_", "AWS_", "GOOGLE_", "GEMINI_API", "OLLAMA_", "PG")
_LOGINS = ("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_USE_", "CLAUDE_CODE_OAUTH_TOKEN", "CODEX_HOME", "CODEX_API_KEY")
_MORE_SETTINGS = ("HOME", "PYTHONPATH", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
# These variables still name the project after the agent changes folder.
_PROJECT = {"claude": "CLAUDE_PROJECT_DIR", "gemini": "GEMINI_PROJECT_DIR"}


def main() -> None:
    if output := ask(sys.argv[1:], sys.stdin.buffer.read())[0]:
        sys.stdout.buffer.write(output + b"\n")


def shared_hook(arguments: list[str]) -> int:
    """Run `memagent hook [HOST] [--setting=value ...]`, and return its exit status."""
    has_host = arguments and not arguments[0].startswith("-")
    host, *flags = arguments if has_host else ["claude", *arguments]
    if host not in ("claude", "codex", "gemini", "opencode"):
        sys.exit(f"memagent: there is no host named {host!r}")
    output, faults = ask([host, *flags, SHARED], sys.stdin.buffer.read())
    sys.stdout.buffer.write(output and output + b"\n")
    sys.stderr.buffer.write(faults)
    return int(faults.startswith(f"memagent: {WRONG_SETTING}".encode()))


def ask(arguments: list[str], event: bytes) -> tuple[bytes, bytes]:
    """Send an event to the daemon. Return the output for the host, and the faults logged meanwhile."""
    here = os.getcwd()
    request = b"\0".join([os.fsencode(project(arguments[0])), os.fsencode(here), event])
    try:
        os.chdir(private_folder())  # a socket's path may have only 100 bytes
        answer = _exchange(arguments, request)
    except TimeoutError:
        answer = b"\nmemagent: the daemon did not answer\n"
    except (OSError, AttributeError):  # no socket can be made here, so one process answers this hook alone
        import subprocess

        answer = subprocess.run([*DAEMON, "", *arguments], input=request, stdout=subprocess.PIPE).stdout
    finally:
        os.chdir(here)
    output, _, faults = answer.partition(b"\n")
    return output, faults


def project(host: str) -> str:
    return os.environ.get(_PROJECT.get(host, ""), "")


def private_folder() -> str:
    """Return the folder for the daemons' sockets, and make sure that only this user can open it.

    Anyone who could connect to a socket there could read the store, and anyone who could put a socket there
    would be sent the run.
    """
    parent = os.environ.get("XDG_RUNTIME_DIR") or os.environ.get("TMPDIR") or "/tmp"
    folder = os.path.join(parent, f"memagent-{os.getuid()}")
    try:  # noqa: SIM105
        os.mkdir(folder, 0o700)
    except FileExistsError:
        pass
    found = os.lstat(folder)
    if found.st_uid != os.getuid() or found.st_mode & 0o170077 != 0o040000:
        raise PermissionError(f"{folder} is not a folder that only you can open")
    return folder


def dismiss(host: str) -> None:
    """End the host's daemons, and wait for their last writes. A hook that needs one starts another."""
    import time

    try:
        import fcntl

        folder = private_folder()
    except (OSError, ImportError):
        return
    logs, end = [], time.monotonic() + _ANSWERS_WITHIN
    for name in os.listdir(folder):  # noqa: PTH208
        if name.startswith(f"{host}-") and name.endswith((".socket", ".pid", ".log")):
            path = os.path.join(folder, name)
            logs += [os.open(path, os.O_RDONLY | os.O_CREAT)] if name.endswith(".log") else []
            _forget(path)  # without its socket, a daemon finishes its work and leaves
    while logs and time.monotonic() < end:
        try:
            fcntl.flock(logs[-1], fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.close(logs.pop())
        except BlockingIOError:
            time.sleep(0.02)


def _exchange(arguments: list[str], request: bytes) -> bytes:
    variables = [
        f"{k}={v}"
        for k, v in os.environ.items()
        if k.startswith(_SETTINGS + _LOGINS) or k.upper() in _MORE_SETTINGS
    ]
    identity = os.fsencode("\0".join([os.path.dirname(sys.executable), *arguments, *sorted(variables)]))  # noqa: PTH120
    name = f"{arguments[0]}-{blake2b(identity, digest_size=8).hexdigest()}"
    for _ in range(2):  # try twice, since a daemon that is exiting hangs up before it greets
        line = socket.socket(socket.AF_UNIX)
        try:
            _connect(line, name, arguments)
            if _greets(line, name):
                line.settimeout(_ANSWERS_WITHIN)
                line.sendall(request)
                line.shutdown(socket.SHUT_WR)
                return _all_from(line)
        except ConnectionError:
            break
        finally:
            line.close()
    return b"\nmemagent: the daemon ended without an answer\n"


def _greets(line: socket.socket, name: str) -> bool:
    line.settimeout(_GREETS_WITHIN if os.path.exists(f"{name}.pid") else _STARTS_WITHIN)
    try:
        return bool(line.recv(1))
    except ConnectionError:
        return False
    except TimeoutError:
        _forget(f"{name}.socket")  # the daemon is stuck, so the next hook must start another
        raise


def _all_from(line: socket.socket) -> bytes:
    return b"".join(iter(lambda: line.recv(65536), b""))


def _connect(line: socket.socket, name: str, arguments: list[str]) -> None:
    import fcntl

    lock = os.open(".", os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)  # the hooks of parallel calls must not each start a daemon
        line.setblocking(False)
        try:
            line.connect(f"{name}.socket")
        except (FileNotFoundError, ConnectionRefusedError, BlockingIOError):
            _start(name, arguments)
            line.connect(f"{name}.socket")
    finally:
        os.close(lock)


def _start(name: str, arguments: list[str]) -> None:
    """Start a daemon. Its socket is opened here first, so that hooks can queue up while the daemon loads."""
    import fcntl
    import subprocess
    from contextlib import closing

    _forget(f"{name}.socket")
    _forget(f"{name}.pid")
    with closing(socket.socket(socket.AF_UNIX)) as listener, open(f"{name}.log", "wb") as log:
        fcntl.flock(log, fcntl.LOCK_SH)  # the daemon inherits this lock, by which `dismiss` sees it exit
        listener.bind(f"{name}.socket")
        os.chmod(f"{name}.socket", 0o600)
        listener.listen(128)
        subprocess.Popen(
            [*DAEMON, name, *arguments],
            stdin=listener.fileno(),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def _forget(path: str) -> None:
    try:  # noqa: SIM105
        os.unlink(path)
    except FileNotFoundError:
        pass


if __name__ == "__main__":
    main()
