"""What a URI stands for, and how much of it may be shown."""

from __future__ import annotations

import re
from urllib.parse import quote, unquote

import pyarrow as pa

from stream_nb.errors import SourceError

KAFKA_SCHEME = "kafka://"
WILDCARD = re.compile(r"[*?[]")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_SCHEME = re.compile(r"[A-Za-z][\w+.-]*://")
# A password may hold a bare "/" or "@", so all up to the last "@" counts as one.
_PASSWORD = re.compile(r"(?<=://)[^/:]*:(.*)@", re.DOTALL)
_QUERY = re.compile(r"\?[\w.-]+=.*", re.DOTALL)
# The options of Arrow's file systems. Any other "?" is a wildcard, or part of a name.
_OPTIONS = re.compile(
    r"\?(?=(?:[^?]*&)?(?:(?:region|scheme|endpoint_override|allow_\w+|tls_\w+|smart_defaults"
    r"|location|retry_limit_seconds|project_id|replication|\w+_size|user|kerb_ticket|\w+_authority"
    r"|enable_tls|credential_kind|tenant_id|client_\w+|background_writes|sig)=|use_mmap))"
)


def scheme_of(name: str) -> str | None:
    """Return how a URI begins, such as "s3://", and None for a path."""
    return found[0] if (found := _SCHEME.match(name)) else None


def redact(name: str) -> str:
    """Return a path as it is, and a URI without its credentials or options, which may hold more."""
    if not _SCHEME.search(name) or name.startswith("file:///"):
        return name
    return _QUERY.sub("", _PASSWORD.sub("", name, count=1))


def resolve_uri(uri: str) -> tuple[pa.fs.FileSystem, str]:
    """Return a URI's file system, and its path there."""
    from pyarrow.fs import FileSystem

    location, *options = _OPTIONS.split(uri, maxsplit=1)
    scheme, _, rest = location.partition("://")
    authority, slash, path = rest.partition("/")
    escaped = f"{scheme}://{authority}{slash}{quote(path, errors='surrogateescape')}"
    password, has_port = _PASSWORD.search(location), re.fullmatch(r".*:\d+", authority)
    if password and "/" in password[1] and not (has_port and scheme.endswith("dfs")):
        raise SourceError(f"{redact(uri)}: write each / in the URI's password as %2F")
    try:
        filesystem, path = FileSystem.from_uri("?".join([escaped, *options]))
    except (ValueError, OSError, ImportError, pa.ArrowException) as error:
        # Arrow's messages quote the URI, and a reason that does not may still quote a part of it.
        reason = str(error).partition(f"{scheme}://")[0].rstrip(" :'")
        if password and password[1]:
            reason = reason.replace(password[1], "***")
        raise SourceError(f"{redact(uri)} cannot be opened: {reason}") from None
    return filesystem, path if unquote(path) == path else _meant(filesystem, path)


def _meant(filesystem: pa.fs.FileSystem, written: str) -> str:
    """Take a path as it is written, unless only its decoded form exists.

    A partition's folder is really named `city=New%20York`, but `Path.as_uri` escapes a space.
    """
    from stream_nb.location.listing import entries

    escaped_part = written[: (written + "/").index("/", written.rindex("%"))]
    for evidence in written, escaped_part:
        for spell in str, unquote:
            if entries(filesystem, spell(evidence)):
                return spell(written)
    return unquote(written) if filesystem.type_name == "local" else written


def partition_of(path: str) -> dict[str, str | None]:
    """Return the columns that the path's folders named KEY=VALUE give."""
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(key): None if value == _NULL_PARTITION else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }
