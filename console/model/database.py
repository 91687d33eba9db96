"""The URLs of database servers."""

import re

# By a URL's scheme: the name of the dialect, which is also that of the extra that installs its driver.
DIALECT_BY_SCHEME = {"postgresql": "postgres", "postgres": "postgres", "mysql": "mysql", "mariadb": "mysql"}
DRIVERS = {"postgres": "psycopg", "mysql": "pymysql"}  # the module that each dialect needs

_SCHEME = r"(?P<scheme>[A-Za-z]+)(?:\+\w+)?://"  # SQLAlchemy adds its driver, as in postgresql+psycopg://


def dialect_of(url: str) -> str | None:
    """Return "postgres" or "mysql", or None if this is not the URL of such a database."""
    start = re.match(_SCHEME, url)
    return DIALECT_BY_SCHEME.get(start["scheme"].lower()) if start else None


def without_scheme(url: str) -> str:
    """Return what follows the `://` of a URL."""
    return url.partition("://")[2]


def passwords_in(url: str) -> list[str]:
    """Return each password that a URL holds, after the user or as a parameter, as it is written there."""
    after_user = re.findall(r"\A[^/@:?]*:(.+)@", without_scheme(url))
    return after_user + re.findall(r"[?&]\w*pass(?:wd|word)=([^&]+)", url, re.I)
