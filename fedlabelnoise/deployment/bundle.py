"""A bundle: the folder that one machine of a federation needs, and the address in it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from fedlabelnoise.errors import InputError

FORMAT = 1


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def of(cls, text: str) -> "Address":
        try:
            parts = urlsplit(f"//{text}")
            host, port = parts.hostname or "", parts.port
        except ValueError:
            host, port = "", None
        if not (re.fullmatch("[a-z0-9._:-]+", host) and port) or parts.path:
            raise InputError(f"The address {text!r} must read HOST:PORT, such as 127.0.0.1:9092.")
        return cls(host, port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Bundle:
    path: Path

    @classmethod
    def open(cls, path: Path, role: str) -> "Bundle":
        """Check that `path` is the bundle of the `server`, or of a `site`."""
        bundle = cls(path.resolve())
        if not (bundle.key(role).is_file() and bundle.connection.is_file()):
            raise InputError(
                f"{path} is not a {role}'s folder from `fedlabelnoise deploy init`: it needs "
                f"{bundle.key(role).name} and {bundle.connection.name}."
            )
        return bundle

    @property
    def connection(self) -> Path:
        return self.path / "connection.yaml"

    @property
    def settings(self) -> Path:
        """The run's keys. A site has a copy, to check its data against."""
        return self.path / "run.yaml"

    @property
    def site_settings(self) -> Path:
        return self.path / "site.yaml"

    @property
    def schema(self) -> Path:
        return self.path / "schema.yaml"

    @property
    def authority(self) -> Path:
        return self.path / "ca.crt"

    @property
    def certificate(self) -> Path:
        return self.path / "server.crt"

    @property
    def weights(self) -> Path:
        return self.path / "weights"

    @property
    def script(self) -> Path:
        return self.path / "start.sh"

    def key(self, role: str) -> Path:
        return self.path / f"{role}.key"

    def public_key(self, site: str) -> Path:
        return self.path / "keys" / f"{site}.pub"

    def address(self) -> Address:
        from fedlabelnoise.config.key_files import read_yaml

        connection = read_yaml(self.connection, str)
        if connection.get("format") != str(FORMAT):
            raise InputError(f"{self.connection} is not of format {FORMAT}. Upgrade to read it.")
        return Address.of(connection.get("address") or "")
