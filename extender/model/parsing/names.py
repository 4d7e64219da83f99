"""The forms that Kubernetes allows for names."""

import re

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DOMAIN = rf"(?=[^/]{{1,253}}(/|\Z)){_LABEL}(\.{_LABEL})*"
_WORD = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"

OBJECT_NAME = re.compile(_DOMAIN)
LABEL_KEY = re.compile(rf"({_DOMAIN}/)?{_WORD}", re.ASCII)
LABEL_VALUE = re.compile(rf"({_WORD})?", re.ASCII)
EXTENDED_RESOURCE = re.compile(rf"(?!requests\.|[^/]*kubernetes\.io/){_DOMAIN}/{_WORD}", re.ASCII)
