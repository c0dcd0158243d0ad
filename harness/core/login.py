"""How the harness gets in to a host, as far as a fix could take that away."""

from msgspec import Struct


class Login(Struct, frozen=True):
    user: str
    groups: tuple[str, ...] = ()
    uses_sudo: bool = False
    sudo_rights: str = ""
    """What `sudo -l` lists. Empty if that is not known."""
    pam_modules: frozenset[str] = frozenset()
    """Those that the host has. Empty if that is not known."""
    has_sudo_password: bool = False
    key_types: frozenset[str] = frozenset()
    """Those of the account's authorized keys, such as `ssh-ed25519`. Empty if that is not known."""
    ssh_port: int = 22
    closed_firewalls: frozenset[str] = frozenset(["ufw"])
    """Those that would block that port if they were turned on. By default, as their packages ship them."""


class HostFacts(Struct, frozen=True):
    """What a worker must know to do no harm."""

    system: str
    user: str | None
    """Who the harness logs in as, and must go on being able to. Null in a root folder."""
    groups: tuple[str, ...]
    boots: bool
    """False in a root folder, where nothing runs and the kernel's settings cannot be changed."""
