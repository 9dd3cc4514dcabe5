"""The keys in a URL and its storage options, and keeping them out of messages."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

from daskseed.errors import ArgumentError, without_keys

_PASSWORD = re.compile(r"(\w+)://[^/:@\s]*:(?!\d+/)(\S*)@")
_TOKEN = re.compile(r"://([^/:@\s]+)@")
_QUERY_VALUE = re.compile(r"[?&][^=&]*=([^&]+)")
_PUBLIC_OPTIONS = ("endpoint_url", "region_name", "mode", "signature_version", "addressing_style")
_SECRET_VARIABLE = re.compile(r"(AWS|AZURE|GOOGLE|GCS|FSSPEC|HF)_.*(KEY|SECRET|TOKEN|PASSWORD|CONNECTION_STRING).*")
_TAKE_NO_PASSWORD = ("s3", "s3a", "gs", "gcs")
# Shorter parts of a key tell nothing, and would blot out ordinary words.
_SHORTEST_SECRET = 4
_SHORTEST_PART = 8


def check_url(url: str) -> None:
    """Refuse a password that the store's library would take for a part of the address, and so repeat."""
    for protocol, password in _PASSWORD.findall(url):
        if protocol in _TAKE_NO_PASSWORD:
            raise ArgumentError(f"{protocol}:// URLs cannot hold a key; pass it in storage_options.")
        if re.search("[/?#]", password):
            raise ArgumentError("the URL's password holds /, ? or #; percent-encode it, or pass it in storage_options.")


def _texts(options: Any) -> Iterator[str]:
    if isinstance(options, Mapping):
        for name, value in options.items():
            if name not in _PUBLIC_OPTIONS:
                yield from _texts(value)
    elif isinstance(options, list | tuple):
        for value in options:
            yield from _texts(value)
    elif isinstance(options, str | bytes):
        yield os.fsdecode(options)


def scrub(text: str, url: str, options: Mapping[str, Any]) -> str:
    """A library's message without any key: whole or in part, in any letter case, percent-encoded or not."""
    keys = [*_texts(options), *_TOKEN.findall(url), *_QUERY_VALUE.findall(url)]
    keys += [password for _, password in _PASSWORD.findall(url)]
    keys += [value for name, value in os.environ.items() if _SECRET_VARIABLE.fullmatch(name)]
    forms = {form for key in keys for form in (key, unquote(key), quote(key, safe=""))}
    forms |= {part for form in forms for part in re.split(r"[/+=:;&?#@\s]", form) if len(part) >= _SHORTEST_PART}
    text = without_keys(text)
    for form in sorted(forms, key=len, reverse=True):
        if len(form) >= _SHORTEST_SECRET:
            text = re.sub(re.escape(form), "***", text, flags=re.IGNORECASE)
    return text
