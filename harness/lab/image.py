"""Build the lab's disk image, once for each build script, release and set of packages, and cache it."""

import fcntl
import hashlib
import logging
import os
import platform
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from harness import process
from harness.errors import HarnessError

logger = logging.getLogger(__name__)

_BUILD_SCRIPT = Path(__file__).with_name("build.sh")
_SELINUX_SCRIPT = Path(__file__).with_name("selinux.sh")
_BUILD_TIMEOUT = 3600
_QUERY_TIMEOUT = 30

# The Debian package that brings each program.
_PACKAGE_OF = {
    "qemu-system-x86_64": "qemu-system-x86",
    "qemu-img": "qemu-utils",
    "mmdebstrap": "mmdebstrap",
    "mkfs.ext4": "e2fsprogs",
    "ssh": "openssh-client",
}
_APT_ACCESS = re.compile(r"Acquire::(https?::.+|Check-Valid-Until|Check-Date) .*", re.IGNORECASE)


def check_prerequisites() -> None:
    """Raise, saying what to install, unless this machine can build and boot the lab."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise HarnessError("lab_unavailable", "the lab needs Linux on x86-64")
    missing = _missing_packages()
    if missing:
        raise HarnessError("lab_unavailable", f"the lab needs packages: apt-get install {' '.join(missing)}")


def ensure_image(
    release: str, packages: Sequence[str], announce: Callable[[str], None], *, selinux: bool = False
) -> Path:
    """Return the image's folder, building it if needed. The guest's own apt repository offers `packages`."""
    cache = cache_folder()
    # Labs' disks rest on the image, so it must never change. Another script gets another folder.
    scripts = [_SELINUX_SCRIPT, _BUILD_SCRIPT] if selinux else [_BUILD_SCRIPT]  # The first runs the rest.
    source = b"".join(script.read_bytes() for script in scripts)
    digest = hashlib.sha256(source + " ".join(packages).encode()).hexdigest()
    image = cache / f"lab-{release}-{digest[:12]}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lab.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            announce("Building the image, which takes a few minutes, once")
            # Under another name, so that an interrupted build is never taken for an image.
            temporary = cache / "lab-unfinished"
            _build(temporary, scripts[0], release, packages)
            temporary.rename(image)
    return image


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(caches, "remediation-harness").absolute()


def apt_access() -> str:
    """Return the apt settings with which this machine reaches its mirrors: proxies and the like."""
    lines = process.run(["apt-config", "dump"], timeout=_QUERY_TIMEOUT).text.splitlines()
    return "".join(f"{line}\n" for line in lines if _APT_ACCESS.fullmatch(line))


def debian_mirror() -> str | None:
    """Return this machine's own Debian mirror, if it has one."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian", "Component: main"]
    mirrors = process.run(query, timeout=_QUERY_TIMEOUT).text.split()
    if not mirrors:
        return None
    return mirrors[0]


def _missing_packages() -> list[str]:
    # Debian keeps mkfs.ext4 in sbin, which only root has on the PATH. The build script adds these too.
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
    return [package for program, package in _PACKAGE_OF.items() if not shutil.which(program, path=path)]


def _build(folder: Path, script: Path, release: str, packages: Sequence[str]) -> None:
    as_root = _root_prefix()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)  # It will hold a private key.
    apt_config = folder / "apt.conf"
    apt_config.write_text(apt_access())

    argv = [*as_root, "sh", str(script), release, str(apt_config), " ".join(packages)]
    if mirror := debian_mirror():  # Without one, mmdebstrap takes its default.
        argv.append(mirror)
    build = process.run(argv, timeout=_BUILD_TIMEOUT, cwd=folder)

    apt_config.unlink()  # A proxy's address may hold a password.
    log = folder / "build.log"
    log.write_text(build.output)
    if not build.ok:
        raise HarnessError("lab_failed", f"the build of the image {build.error_summary}; see {log}")


def _root_prefix() -> list[str]:
    """Return the prefix that runs a command as root, in a user namespace if need be."""
    is_root = os.geteuid() == 0
    # Mounts stay private, so a killed build leaves none.
    prefix = ["unshare", "--mount"]
    if not is_root:
        prefix += ["--map-auto", "--map-root-user"]
    probe = process.run([*prefix, "true"], timeout=_QUERY_TIMEOUT)
    if probe.ok:
        return prefix
    if is_root:
        # A container that may not mount, which mmdebstrap copes with.
        logger.info("building the image without a mount namespace: unshare %s", probe.error_summary)
        return []
    raise HarnessError(
        "lab_unavailable",
        "building the lab's image needs root, or user namespaces with the uidmap package and a range for "
        f"you in /etc/subuid and /etc/subgid (unshare {probe.error_summary})",
    )
