"""Looking at folders, and damaging them."""

import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile


def snapshot(folder):
    """Every file's hash by relative name, hidden ones included."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def copy_tree(source, target):
    """A writable copy, also of read-only samples."""
    for path in source.rglob("*"):
        if path.is_file():
            put(target / path.relative_to(source), path.read_bytes())
    return target


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def flip_bit(path, offset, bit=0):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1 << bit
    path.write_bytes(data)


def near_the_end(shard):
    """An offset inside the values of a shard's last record."""
    if shard.suffix != ".tar":
        return shard.stat().st_size - 30
    with tarfile.open(shard) as archive:
        return archive.getmembers()[-1].offset_data + 1


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


def spans(index_file):
    return [tuple(map(int, line.split())) for line in index_file.read_text().splitlines()]


def zip_folder(root, inner, target, method=zipfile.ZIP_DEFLATED):
    target.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(target, "w", method) as archive:
        for path in sorted((root / inner).rglob("*"), reverse=True):
            archive.write(path, path.relative_to(root))
    return target


def move(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)


def dataprep(*arguments, **options):
    """Run the command as a user would. It must never show a traceback."""
    command = [sys.executable, "-m", "dataprep.cli", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def run_script(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=200)
    assert result.returncode == 0, result.stderr
    return result.stdout
