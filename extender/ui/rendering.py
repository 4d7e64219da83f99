"""The templates, in which whatever comes from a cluster stays text."""

import math
import time
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup

from extender.inspection.decisions import sentences
from extender.inspection.explanation import headline
from extender.model.gpu.parts import from_gpus, gpus_text
from extender.model.parsing.quantity import amount_text
from extender.model.parsing.times import timestamp_text
from extender.model.parsing.typed_text import printable
from extender.placement.diagnostics import listed
from extender.ui.pages.fleet import counts_of

_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def _visible(value: object) -> object:
    """Escaping leaves control characters, which could reorder or hide the text around them."""
    return value if isinstance(value, Markup) or not isinstance(value, str) else printable(value)


def _with_code(text: str) -> Markup:
    """Messages that the terminal shows too put commands in backticks."""
    parts = printable(text).split("`")
    return Markup("").join(Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in enumerate(parts))


def _age(since: float) -> str:
    if not math.isfinite(since):
        return "unknown"
    seconds = max(time.time() - since, 0)
    parts: list[str] = []
    for unit, size in _UNITS:
        if parts or seconds >= size:
            parts.append(f"{int(seconds // size)} {unit}")
            seconds %= size
    return " ".join(parts[:2]) or "under 1 min"


def _amount(amount: int, resource: str) -> str:
    if resource == "memory" and amount >= 2**30:
        return f"{amount / 2**30:,.0f} GiB"
    return f"{amount / 1000:g}" if resource == "cpu" else amount_text(resource, amount)


def _path(*parts: str, **query: object) -> str:
    """With no part, the page that is open."""
    path = "".join(f"/{quote(part, safe='', errors='replace')}" for part in parts)
    stated = {key: value for key, value in query.items() if value}
    return f"{path}?{urlencode(stated, errors='replace')}" if stated or not path else path


def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("extender.ui"),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters |= {
        "age": _age,
        "amount": _amount,
        "code": _with_code,
        "counts": counts_of,
        "gpus": lambda count: gpus_text(from_gpus(count)),
        "headline": headline,
        "listed": listed,
        "number": "{:,}".format,
        "sentences": sentences,
        "time": timestamp_text,
    }
    templates.globals["path"] = _path
    return templates
