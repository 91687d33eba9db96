"""Whether a file is on a file system that other hosts may share."""

import os

from console.host.system import LINUX

NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "afp", "ceph", "gfs2", "ocfs2", "lustre", "fuse.glusterfs")
MOUNTS_FILE = "/proc/self/mountinfo"


def is_on_network_file_system(info: os.stat_result) -> bool:
    """Return whether the file that `info` describes is on a network file system, such as NFS."""
    return any(name.startswith(NETWORK_FILE_SYSTEMS) for name in _file_systems_of(info))


def _file_systems_of(info: os.stat_result) -> list[str]:
    """Return the type of each mount of the file's device."""
    if not LINUX:
        import psutil

        shared = (each for each in psutil.disk_partitions(all=True) if each.fstype.startswith(NETWORK_FILE_SYSTEMS))
        return [each.fstype for each in shared if os.stat(each.mountpoint).st_dev == info.st_dev]
    device = f"{os.major(info.st_dev)}:{os.minor(info.st_dev)}"
    with open(MOUNTS_FILE, errors="replace") as file:
        mounts_of_device = [line for line in file if line.split()[2] == device]
    return [line.partition(" - ")[2].split()[0] for line in mounts_of_device]
