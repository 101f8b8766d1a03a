"""Failures of the machine, which say nothing of the file that was being read."""

import errno

from dataprep.core.errors import StorageError

_REMEDIES = {
    name: remedy
    for names, remedy in (
        (("EMFILE", "ENFILE"), "Close the readers that you no longer use, or raise the limit with ulimit -n."),
        (("ENOMEM", "ENOBUFS", "EAGAIN"), "Free some memory, or use fewer workers."),
        (("ENOSPC", "EDQUOT"), "Make room in the temporary folder."),
        (("ETIMEDOUT", "ENOTCONN", "ECONNABORTED", "EHOSTDOWN", "EHOSTUNREACH"), "Check the mount, and try again."),
    )
    for name in names
}


def raise_if_machine_failed(error: OSError, where: object) -> None:
    """Call it before an OSError is reported as damage."""
    if remedy := _REMEDIES.get(errno.errorcode.get(error.errno or 0, "")):
        message = f"{where} could not be read ({error.strerror}). This is no fault of the data."
        raise StorageError(message, remedy=remedy) from error
