"""The [cluster] table of regrow.toml."""

import math
import re

from msgspec import Struct

from regrow.errors import SpecError

_ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>[0-9]{1,5})", re.ASCII)


class ClusterSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    address: str
    """The Dask scheduler's."""
    final_fit: bool = False
    """Whether the final fits run on the workers too, through lightgbm.dask."""
    wait: float = 5
    """Seconds to wait for the scheduler, and then for a first worker."""

    def __post_init__(self) -> None:
        if not (found := _ADDRESS.fullmatch(self.address)) or not 0 < int(found["port"]) < 2**16:
            # The message does not repeat the address, which might hold a password.
            raise SpecError(
                'address must look like "tcp://host:8786" or "tls://host:8786", with no user, password, path or '
                "query: regrow.toml is kept in git and in every model. TLS keys go in Dask's own configuration"
            )
        if not 0 < self.wait < math.inf:
            raise SpecError(f"wait is {self.wait!r}; give a number of seconds above 0")
