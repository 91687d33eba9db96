"""Debian's packages that this machine lacks, unpacked into a folder. Nothing is installed or started."""

import fcntl
import re
import shutil
import subprocess
import zlib
from pathlib import Path

CACHE = Path(__file__).parents[1] / ".packages_cache"


def unpacked(packages: tuple[str, ...]) -> Path:
    """Return a tree of those of these packages and their dependencies that are missing, fetching them the first time."""
    CACHE.mkdir(exist_ok=True)
    tree = CACHE / f"tree-{zlib.crc32(' '.join(packages).encode()):08x}"  # so another list is fetched afresh
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tree.exists():
            _fetch(packages, tree)
    return tree


def _fetch(packages: tuple[str, ...], tree: Path) -> None:
    work = CACHE / "partial"
    shutil.rmtree(work, ignore_errors=True)
    for folder in ("lists/partial", "debs", "tree/etc", "tree/usr/bin", "tree/usr/sbin", "tree/usr/lib"):
        (work / folder).mkdir(parents=True)
    for merged in ("bin", "sbin", "lib"):
        (work / "tree" / merged).symlink_to(f"usr/{merged}")
    apt = [
        "apt-get",
        "-q",
        f"-oDir::State::Lists={work}/lists",
        "-oDir::Cache::pkgcache=",
        "-oDir::Cache::srcpkgcache=",
    ]

    def run(*argv: str) -> str:
        return subprocess.run(argv, cwd=work / "debs", check=True, stdout=subprocess.PIPE, text=True).stdout

    run(*apt, "update")
    plan = run(*apt, "install", "--simulate", "--no-install-recommends", "--no-upgrade", *packages)
    if missing := re.findall(r"(?m)^Inst (\S+) \(", plan):
        run(*apt, "download", *missing)
    for deb in (work / "debs").iterdir():
        run("sh", "-c", 'dpkg-deb --fsys-tarfile "$0" | tar -x --keep-directory-symlink -C ../tree', str(deb))
    (work / "tree").rename(tree)
    shutil.rmtree(work)
