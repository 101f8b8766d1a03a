"""Runs the PyTorch tests and the benchmark on this machine's card, on drawn data, within eight minutes.

It runs from a checkout in which dataprep is not installed, uses no network, and writes only to the temporary folder.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TESTS_SECONDS, ALL_SECONDS = 210, 465
# By the name of the module. The other core dependencies are for URLs and Zarr.
NEEDED = {name: name for name in ("torch", "pytest", "numpy", "cloudpickle", "fastcrc", "filelock", "imagecodecs")}
NEEDED |= {name: name for name in ("msgspec", "pycocotools", "simplejpeg", "tifffile", "tqdm", "xxhash")}
NEEDED |= {"charset_normalizer": "charset-normalizer", "cv2": "opencv-python-headless", "PIL": "pillow"}
LIST_MISSING = "import sys, importlib.util as u; print(*(name for name in sys.argv[1:] if not u.find_spec(name)))"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses with no card")
    parser.add_argument("--wheels", type=Path, help="a folder of wheels for the dependencies that this machine lacks")
    parser.add_argument("--scale", type=float, help="fraction of the benchmark's data, batches and seconds")
    parser.add_argument("--repeats", type=int, default=3, help="rounds of the benchmark")
    parser.add_argument("--tests", default="pytorch", choices=["pytorch", "jax", "tensorflow", "dali"])
    arguments, began = parser.parse_args(), time.monotonic()
    scale = arguments.scale or (0.1 if arguments.device == "cpu" else 1)
    with tempfile.TemporaryDirectory(prefix="dataprep-") as folder:
        environment = prepare(Path(folder), arguments.wheels) | {"DATAPREP_DEVICE": arguments.device}
        # Another machine's libraries may warn of each other, which says nothing of the card.
        tests = ["pytest", "-q", "-rfEs", "--tb=short", "-Wdefault", "-pno:cacheprovider", f"--basetemp={folder}/tests"]
        race = [
            "benchmarks",
            "gpu",
            f"--scale={scale}",
            f"--repeats={arguments.repeats}",
            f"--folder={folder}",
        ]
        outcomes = {
            "Tests": run([*tests, f"tests/gpu/test_{arguments.tests}.py"], environment, began + TESTS_SECONDS),
            "Benchmark": run(race, environment, began + ALL_SECONDS),
        }
    where = "in a rehearsal on the CPU" if arguments.device == "cpu" else "with --device cuda"
    print(f"\n{' '.join(f'{part}: {outcome}.' for part, outcome in outcomes.items())}", end=" ")
    print(f"That took {time.monotonic() - began:.0f} s {where}.")
    return int(set(outcomes.values()) != {"passed"})


def prepare(site: Path, wheels: Path | None) -> dict[str, str]:
    """The variables under which Python finds this checkout as `dataprep`, and the wheels."""
    (site / "dataprep").mkdir()
    for package, layer in tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"][
        "package-dir"
    ].items():
        site.joinpath(*package.split(".")).symlink_to(ROOT / layer)
    if wheels:
        if not (files := sorted(wheels.glob("*.whl"))):
            raise SystemExit(f"{wheels} has no wheels. See docs/guides/gpu.md.")
        install = ["pip", "install", "--quiet", "--no-index", "--no-deps", "--no-compile", "--no-cache-dir", "--target"]
        if subprocess.run([sys.executable, "-m", *install, site, *files]).returncode:
            raise SystemExit(f"The wheels in {wheels} do not fit this Python. See docs/guides/gpu.md.")
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")])),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONUNBUFFERED": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "DATAPREP_NEEDS_GPU": "1",
        "DATAPREP_SAMPLES": "",
    }
    if missing := subprocess.check_output(
        [sys.executable, "-c", LIST_MISSING, *NEEDED], env=environment, text=True
    ).split():
        names = " ".join(NEEDED[module] for module in missing)
        raise SystemExit(f"This Python lacks: {names}\nInstall them, or bring their wheels and give --wheels FOLDER.")
    return environment


def run(module: list[str], environment: dict[str, str], deadline: float) -> str:
    process = subprocess.Popen([sys.executable, "-m", *module], cwd=ROOT, env=environment)
    try:
        return "FAILED" if process.wait(max(1, deadline - time.monotonic())) else "passed"
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGINT)  # pytest then prints what it has.
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            process.kill()
        return "FAILED, out of time"


if __name__ == "__main__":
    sys.exit(main())
