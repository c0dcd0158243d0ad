"""The lab's disk image: built once for each recipe, release and set of packages, and then cached."""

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

_RECIPE = Path(__file__).with_name("build.sh")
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


def ensure_image(release: str, offered: Sequence[str], announce: Callable[[str], None]) -> Path:
    """The folder of the image, which is built unless the cache has it. Its repository has `offered`."""
    cache = cache_folder()
    # Labs' disks rest on the image, so it must never change. Another recipe gets another folder.
    digest = hashlib.sha256(_RECIPE.read_bytes() + " ".join(offered).encode()).hexdigest()
    image = cache / f"lab-{release}-{digest[:12]}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lab.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            announce("Building the image, which takes a few minutes, once")
            # Under another name, so that a build that breaks off is never taken for an image.
            unfinished = cache / "lab-unfinished"
            _build(unfinished, release, offered)
            unfinished.rename(image)
    return image


def _missing_packages() -> list[str]:
    # Debian keeps mkfs.ext4 in sbin, which only root has on the PATH. The recipe adds these two as well.
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
    return [package for program, package in _PACKAGE_OF.items() if not shutil.which(program, path=path)]


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(caches, "remediation-harness").absolute()


def _build(folder: Path, release: str, offered: Sequence[str]) -> None:
    as_root = _root_prefix()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)  # It will hold a private key.
    apt_config = folder / "apt.conf"
    apt_config.write_text(apt_access())

    argv = [*as_root, "sh", str(_RECIPE), release, str(apt_config), " ".join(offered)]
    if mirror := debian_mirror():  # Without one, mmdebstrap takes its default.
        argv.append(mirror)
    build = process.run(argv, timeout=_BUILD_TIMEOUT, cwd=folder)

    apt_config.unlink()  # A proxy's address may hold a password.
    log = folder / "build.log"
    log.write_text(build.output)
    if not build.ok:
        raise HarnessError("lab_failed", f"the build of the image {build.complaint}; see {log}")


def _root_prefix() -> list[str]:
    """What to put before a command to run it as root."""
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
        logger.info("building the image without a mount namespace: unshare %s", probe.complaint)
        return []
    raise HarnessError(
        "lab_unavailable",
        "building the lab's image needs root, or user namespaces with the uidmap package and a range for "
        f"you in /etc/subuid and /etc/subgid (unshare {probe.complaint})",
    )


def apt_access() -> str:
    """How this machine's apt reaches its mirrors: proxies and the like."""
    lines = process.run(["apt-config", "dump"], timeout=_QUERY_TIMEOUT).text.splitlines()
    return "".join(f"{line}\n" for line in lines if _APT_ACCESS.fullmatch(line))


def debian_mirror() -> str | None:
    """This machine's own Debian mirror, if it has one."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian", "Component: main"]
    mirrors = process.run(query, timeout=_QUERY_TIMEOUT).text.split()
    if not mirrors:
        return None
    return mirrors[0]
