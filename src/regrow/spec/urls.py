"""The address of a source database."""

from urllib.parse import parse_qs, urlsplit

from regrow.errors import SpecError

_ENGINES = {"duckdb": "duckdb", "sqlite": "sqlite", "postgresql": "postgresql", "postgres": "postgresql"}


def engine_of(url: str) -> str:
    """duckdb, sqlite or postgresql. No message repeats the URL, which might hold a password."""
    scheme, separator, rest = url.partition("://")
    if not separator or scheme not in _ENGINES:
        raise SpecError(
            'A database url must look like "duckdb:///file.duckdb", "sqlite:///file.db" or '
            '"postgresql://user@host:5432/name".'
        )
    engine = _ENGINES[scheme]
    if engine == "postgresql":
        user, options = rest.rpartition("@")[0], parse_qs(urlsplit(f"?{rest.partition('?')[2]}").query)
        if ":" in user or {"password", "sslpassword"} & options.keys():
            raise SpecError(
                "A database url holds a password, and regrow.toml is kept in git and in every model. Remove "
                "it, and set password_env to the name of an environment variable that holds it."
            )
    return engine
