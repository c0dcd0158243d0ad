"""The lab's disk image: built once for each version of its recipe, and kept in the user's cache."""

import fcntl
import hashlib
import os
import platform
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from harness import process
from harness.errors import HarnessError

CONTENT = Path("/usr/share/xml/scap/ssg/content/ssg-ubuntu2204-ds.xml")
_RECIPE = Path(__file__).with_name("build.sh")
_BUILD_TIMEOUT = 3600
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
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])
    missing = [package for program, package in _PACKAGE_OF.items() if not shutil.which(program, path=path)]
    if not CONTENT.exists():
        missing.append("ssg-debderived")
    if missing:
        raise HarnessError("lab_unavailable", f"the lab needs packages: apt-get install {' '.join(missing)}")


def ensure_image(say: Callable[[str], None]) -> Path:
    """The folder of the image, which is built unless the cache has it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "remediation-harness").absolute()
    image = cache / f"lab-{hashlib.sha256(_RECIPE.read_bytes()).hexdigest()[:12]}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lab.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            say("Building the image, which takes a minute or two, once")
            unfinished = cache / "lab-unfinished"
            _build(unfinished)
            unfinished.rename(image)
    return image


def _build(folder: Path) -> None:
    as_root = _way_to_root()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700)
    apt_config, log = folder / "apt.conf", folder / "build.log"
    apt_config.write_text(_apt_access())
    built = process.run(
        [*as_root, "sh", str(_RECIPE), str(apt_config), *_debian_mirror()], timeout=_BUILD_TIMEOUT, cwd=folder
    )
    apt_config.unlink()
    log.write_text(built.output)
    if not built.ok:
        raise HarnessError("lab_failed", f"the build of the image {built.complaint}; see {log}")


def _way_to_root() -> list[str]:
    """The prefix that runs a command as root. Mounts stay private, so a killed build leaves none."""
    is_root = os.geteuid() == 0
    prefix = ["unshare", "--mount", *([] if is_root else ["--map-auto", "--map-root-user"])]
    trial = process.run([*prefix, "true"], timeout=30)
    if trial.ok:
        return prefix
    if is_root:
        return []  # A container that may not mount, which mmdebstrap copes with.
    raise HarnessError(
        "lab_unavailable",
        "building the lab's image needs root, or user namespaces with the uidmap package and a range for "
        f"you in /etc/subuid and /etc/subgid (unshare {trial.complaint})",
    )


def _apt_access() -> str:
    """How this machine's apt reaches its mirrors: proxies and the like."""
    lines = process.run(["apt-config", "dump"], timeout=30).text.splitlines()
    return "".join(f"{line}\n" for line in lines if _APT_ACCESS.fullmatch(line))


def _debian_mirror() -> list[str]:
    """This machine's own Debian mirror. If it has none, mmdebstrap takes its default."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian", "Component: main"]
    return process.run(query, timeout=30).text.split()[:1]
