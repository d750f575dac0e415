"""The environment, read as the library reads it, so that the two never disagree on a setting."""

import os


def variable(name: str) -> str:
    """Return the value without the blanks round it, nor the quotes that `docker --env-file` leaves on."""
    value = os.environ.get(name, "").strip()
    if len(value) >= 2 and value[0] == value[-1] and value[0] in "\"'":
        return value[1:-1].strip()
    return value


def is_on(name: str) -> bool:
    """The library refuses a word that means neither on nor off."""
    return variable(name).lower() in ("1", "true", "yes", "on")
