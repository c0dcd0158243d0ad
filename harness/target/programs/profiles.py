"""The files that a shell reads at login. They are only parsed, since to run them could change the host."""

from harness.target.programs.base import Program, on_failure

_OF_THE_SYSTEM = ("/etc/profile", "/etc/profile.d/*.sh", "/etc/bash.bashrc", "/etc/bashrc")
_OF_A_USER = (".profile", ".bash_profile", ".bashrc")


class ShellProfiles(Program):
    name = "profiles"
    files = (
        *_OF_THE_SYSTEM,
        *(f"{home}/{name}" for home in ("/root", "/etc/skel", "/home/*") for name in _OF_A_USER),
    )
    load_script = f"""
for file in {" ".join(files)}; do
    [ -f "$file" ] || continue
    {on_failure('bash -O extglob -n "$file"')}
done
"""
