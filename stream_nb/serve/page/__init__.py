"""The status page itself. It holds no data, and gets what it shows from `/status`."""

from __future__ import annotations

import base64
import functools
import hashlib
from collections.abc import Mapping
from importlib import resources

from starlette.responses import HTMLResponse

# They go inside the page, since a browser sends no token when it fetches a script or a style.
_PARTS = {"style": ["page.css"], "script": ["elements.js", "charts.js", "panels.js", "page.js"]}
_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src data:; frame-ancestors 'none'; "
    "form-action 'none'; base-uri 'none'; require-trusted-types-for 'script'"
)


def response(code: int = 200, headers: Mapping[str, str] | None = None) -> HTMLResponse:
    html, policy = _assembled()
    return HTMLResponse(html, code, {"Content-Security-Policy": policy, **(headers or {})})


@functools.cache
def _assembled() -> tuple[str, str]:
    """Return the page, and a policy that lets nothing but its own script and style act."""
    html, policy = _read("page.html"), _POLICY
    for tag, names in _PARTS.items():
        text = "\n".join(map(_read, names))
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        html = html.replace(f"<{tag}></{tag}>", f"<{tag}>{text}</{tag}>")
        policy += f"; {tag}-src 'sha256-{digest}'"
    return html, policy


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")
