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
