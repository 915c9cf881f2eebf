"""Import Python's own zstd module, or its backport before Python 3.14, and a `zipfile` that can use it."""

import sys

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

__all__ = ["zipfile", "zstd"]
